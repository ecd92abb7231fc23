//! The type declarations of a provider file, and the types of probe parameters under them.

use foldhash::{HashMap, HashSet};

use crate::builtin;
use crate::ctype::{BaseType, CType, DataModel, TagKind};
use crate::declaration::{self, Declarator, Derivation, MAX_NESTING, Scope};
use crate::lexer::{Cursor, Kind, Parsed, Token};
use crate::provider::model::{Parameter, Passing};
use crate::provider::system;

/// Words of system headers that change nothing here.
const IGNORED: &str = "extern static inline auto userland __inline __inline__ __extension__ __restrict __restrict__ \
    __const __volatile__ _Noreturn _Nullable _Nonnull _Null_unspecified";
/// The same, with operands in parentheses.
const IGNORED_CALLS: [&str; 6] = ["__attribute__", "__attribute", "__asm__", "__asm", "_Alignas", "__declspec"];
/// Built-in typedefs that no header of macOS declares.
const D_ONLY_TYPEDEFS: [&str; 5] = ["uchar_t", "ushort_t", "uint_t", "ulong_t", "u_longlong_t"];

#[derive(Default)]
pub(super) struct Types {
    /// What each typedef finally stands for, unless that is a pointer, an array or a function.
    typedefs: HashMap<String, Option<BaseType>>,
    /// How a value of each is passed in ELF.
    passings: HashMap<String, Passing>,
    defined_tags: HashSet<BaseType>,
    /// Tags and typedefs to which the file has had a pointer so far.
    pointed_to: HashSet<BaseType>,
    nesting: usize,
}

impl Scope for Types {
    fn named_type(&self, word: &str) -> Option<BaseType> {
        if self.typedefs.contains_key(word) || builtin::is_typedef(word) || system::find(word).is_some() {
            return Some(BaseType::Typedef(word.to_owned()));
        }
        (word == "bool").then(|| BaseType::Arithmetic("_Bool".into()))
    }

    fn tagged_type(&mut self, kind: TagKind, cursor: &mut Cursor) -> Parsed<BaseType> {
        while self.skip_decoration(cursor)? {}
        let name = if cursor.peek().text == "{" { "" } else { cursor.word("a tag or `{`")?.text };
        let tag = BaseType::Tag(kind, name.to_owned());
        if cursor.eat("{") {
            self.defined_tags.insert(tag.clone());
            if kind == TagKind::Enum { enumerators(cursor)? } else { self.members(cursor)? }
        }
        Ok(if self.defined_tags.contains(&tag) { tag } else { BaseType::Tag(TagKind::Struct, name.to_owned()) })
    }

    fn skip_decoration(&self, cursor: &mut Cursor) -> Parsed<bool> {
        let token = cursor.peek();
        if IGNORED_CALLS.contains(&token.text) {
            cursor.advance();
            cursor.expect("(")?;
            return cursor.skip_past(")").map(|()| true);
        }
        Ok(token.kind == Kind::Word && IGNORED.split(' ').any(|word| cursor.eat(word)))
    }
}

fn enumerators(cursor: &mut Cursor) -> Parsed<()> {
    while !cursor.eat("}") {
        cursor.word("an enumerator")?;
        cursor.skip_to(&[",", "}"])?;
        cursor.eat(",");
    }
    Ok(())
}

impl Types {
    fn members(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        if self.nesting == MAX_NESTING {
            return cursor.peek().error("structs and unions are nested more than 64 deep");
        }
        self.nesting += 1;
        let mut result = Ok(());
        while result.is_ok() && !cursor.eat("}") {
            result = self.declaration(cursor, true);
        }
        self.nesting -= 1;
        result
    }

    /// Parses a typedef, a variable, a member or a function, up to its end.
    ///
    /// System headers declare the built-in typedefs again, so `may_redeclare` lets that pass.
    pub fn declaration(&mut self, cursor: &mut Cursor, may_redeclare: bool) -> Parsed<()> {
        if cursor.eat(";") {
            return Ok(());
        }
        while self.skip_decoration(cursor)? {}
        let is_typedef = cursor.eat("typedef");
        let base = declaration::specifiers(self, cursor)?;
        loop {
            let declarator = declaration::declarator(self, cursor)?;
            self.pointer_target(base.clone(), &declarator.derivations);
            if let (true, Some(name)) = (is_typedef, declarator.name) {
                self.define(name, &base, &declarator, may_redeclare)?;
            }
            if declarator.derivations.first() == Some(&Derivation::Function) && cursor.eat("{") {
                return cursor.skip_past("}");
            }
            if cursor.eat("=") || cursor.eat(":") {
                cursor.skip_to(&[",", ";"])?;
            }
            if !cursor.eat(",") {
                return cursor.expect(";");
            }
        }
    }

    fn define(&mut self, name: Token, base: &BaseType, declarator: &Declarator, may_redeclare: bool) -> Parsed<()> {
        if !builtin::is_typedef(name.text) {
            let target = if declarator.derivations.is_empty() { self.resolve(base) } else { None };
            self.passings.insert(name.text.to_owned(), self.passing(base, &declarator.derivations));
            self.typedefs.insert(name.text.to_owned(), target);
        } else if !may_redeclare {
            return name.error(format!("`{}` is a built-in type and cannot be declared again", name.text));
        }
        Ok(())
    }

    fn resolve(&self, base: &BaseType) -> Option<BaseType> {
        let BaseType::Typedef(name) = base else { return Some(base.clone()) };
        if let Some(declared) = self.typedefs.get(name) {
            return declared.clone();
        }
        let of_system = || CType::parse(system::find(name)?.on_apple).ok();
        let target = CType::builtin(name, DataModel::Lp64).or_else(of_system)?;
        (target.pointers == 0).then_some(target.base)
    }

    fn passing(&self, base: &BaseType, derivations: &[Derivation]) -> Passing {
        match base {
            _ if !derivations.is_empty() => Passing::Pointer,
            BaseType::Arithmetic(name) => Passing::of_arithmetic(name),
            BaseType::Tag(TagKind::Enum, _) => Passing::of_arithmetic("int"),
            BaseType::Tag(..) => Passing::Record,
            BaseType::Typedef(name) if let Some(declared) = self.passings.get(name) => declared.clone(),
            BaseType::Typedef(name) => match builtin::in_c(name).or_else(|| Some(system::find(name)?.on_elf)) {
                Some(target) if !target.ends_with('*') => Passing::of_arithmetic(target),
                _ => Passing::Pointer,
            },
        }
    }

    /// The name under which D knows `base` below a pointer. It looks for an existing pointer to the typedef, then for
    /// one to what the typedef stands for, and only then makes one.
    fn pointer_target(&mut self, base: BaseType, derivations: &[Derivation]) -> BaseType {
        if !derivations.contains(&Derivation::Pointer) || self.pointed_to.contains(&base) {
            return base;
        }
        let exists = |target: &BaseType| match target {
            BaseType::Tag(_, name) => !name.is_empty() && self.pointed_to.contains(target),
            _ => target.has_builtin_pointer(),
        };
        self.resolve(&base).filter(exists).unwrap_or_else(|| {
            self.pointed_to.insert(base.clone());
            base
        })
    }

    /// Parses one parameter of a probe or a translator.
    pub fn parameter(&mut self, cursor: &mut Cursor) -> Parsed<Parameter> {
        let start = cursor.peek();
        let mut base = declaration::specifiers(self, cursor)?;
        if matches!(&base, BaseType::Tag(_, name) if name.is_empty()) {
            return start.error("a parameter's struct, union or enum needs a tag");
        }
        let mut derivations = declaration::declarator(self, cursor)?.derivations;
        if base == BaseType::Typedef("string".into()) {
            base = BaseType::Arithmetic("char".into());
            derivations.push(Derivation::Pointer);
        }
        let passing = self.passing(&base, &derivations);
        let mut encoded = declaration::flatten(self.pointer_target(base.clone(), &derivations), &derivations);
        let written = encoded.clone();
        // No linker takes these arrays, and C passes a pointer for them anyway.
        if encoded.is_array_of_named_type() || encoded.lengths.contains(&0) {
            derivations.iter_mut().filter(|d| matches!(d, Derivation::Array(_))).for_each(|d| *d = Derivation::Pointer);
            encoded = declaration::flatten(self.pointer_target(base, &derivations), &derivations);
        }
        let system_header = match &encoded.base {
            BaseType::Typedef(name) if !self.typedefs.contains_key(name) => {
                system::find(name).map(|known| known.header)
            }
            _ => None,
        };
        let declared = prototype_type(&written, &encoded, &derivations);
        Ok(Parameter { declared, encoded, forward: false, system_header, passing })
    }

    /// Finishes a parameter once the whole file is known, since a tag may be defined after its use.
    pub fn settle(&self, parameter: &mut Parameter) {
        let base = &parameter.encoded.base;
        parameter.forward = matches!(base, BaseType::Tag(..)) && !self.defined_tags.contains(base);
    }
}

/// The parameter's type in the header's prototype: that of the symbol, wherever C can pass the argument as one.
fn prototype_type(written: &CType, encoded: &CType, derivations: &[Derivation]) -> String {
    let points_to_array = !written.lengths.is_empty() && derivations.len() > 1 && written.pointers == 0
        || derivations.iter().skip(1).any(|derivation| matches!(derivation, Derivation::Array(_)));
    if points_to_array && (written != encoded || written.pointers > 0) {
        return "const void *".to_owned();
    }
    let mut declared = encoded.clone();
    if let BaseType::Typedef(name) = &declared.base
        && D_ONLY_TYPEDEFS.contains(&name.as_str())
        && let Some(target) = CType::builtin(name, DataModel::Lp64)
    {
        declared.base = target.base;
    }
    let single_level = !declared.function && declared.pointers + declared.lengths.len() == 1;
    format!("{}{declared}", if single_level { "const " } else { "" })
}
