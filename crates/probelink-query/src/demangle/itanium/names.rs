//! The names of functions, of data, and of what the compiler makes for them.

use std::rc::Rc;

use crate::demangle::itanium::node::{
    Node, Part, bracketed, list, name_of_constructor, scoped, sequence, suffixed, text,
};
use crate::demangle::itanium::parser::{Context, Parser};

const OF_TYPES: [(&str, &str); 4] =
    [("TV", "vtable for "), ("TT", "VTT for "), ("TI", "typeinfo for "), ("TS", "typeinfo name for ")];
const OF_VARIABLES: [(&str, &str); 3] = [
    ("TW", "thread-local wrapper routine for "),
    ("TH", "thread-local initialization routine for "),
    ("GV", "guard variable for "),
];

/// What the name of a function says of its signature.
#[derive(Default)]
pub struct Entity {
    is_template: bool,
    /// A constructor, a destructor or a conversion operator.
    has_no_result: bool,
    qualifiers: String,
    has_explicit_object: bool,
}

impl Parser<'_> {
    /// How a thunk adjusts `this`.
    fn skip_adjustment(&mut self) -> Option<()> {
        for _ in 0..self.input.eat_one_of(&[("h", 1), ("v", 2)])? {
            self.input.signed_number()?;
            self.input.expect("_")?;
        }
        Some(())
    }

    fn special_name(&mut self) -> Option<Part> {
        let (title, subject) = if let Some(title) = self.input.eat_one_of(&OF_TYPES) {
            (title, self.any_type()?)
        } else if let Some(title) = self.input.eat_one_of(&OF_VARIABLES) {
            (title, self.name(None)?)
        } else if self.input.eat("GR") {
            let variable = self.name(None)?;
            self.input.position(36);
            ("reference temporary for ", variable)
        } else if self.input.eat("GTt") {
            ("transaction clone for ", self.encoding()?)
        } else if self.input.eat("TA") {
            ("template parameter object for ", self.template_argument()?)
        } else if self.input.eat("TC") {
            let derived = self.any_type()?;
            self.input.position(10)?;
            ("construction vtable for ", sequence([self.any_type()?, text("-in-"), derived]))
        } else if self.input.eat("Tc") {
            self.skip_adjustment()?;
            self.skip_adjustment()?;
            ("covariant return thunk to ", self.encoding()?)
        } else {
            self.input.expect("T")?;
            let is_virtual = self.input.rest().starts_with('v');
            self.skip_adjustment()?;
            (if is_virtual { "virtual thunk to " } else { "non-virtual thunk to " }, self.encoding()?)
        };
        Some(sequence([text(title), subject]))
    }

    fn is_at_end_of_encoding(&self) -> bool {
        matches!(self.input.bytes(), [] | [b'E' | b'.' | b'_', ..])
    }

    fn function_or_data(&mut self) -> Option<Part> {
        let mut entity = Entity::default();
        let waiting_before = self.forward.len();
        let name = self.name(Some(&mut entity))?;
        for (position, part) in self.forward.split_off(waiting_before) {
            if let Node::Forward(argument) = &*part {
                argument.set(Rc::clone(self.arguments.get(position)?)).ok()?;
            }
        }
        if self.is_at_end_of_encoding() {
            return Some(name);
        }
        let mut suffix = vec![text(entity.qualifiers)];
        if self.input.eat("Ua9enable_ifI") {
            suffix.extend([text(" [enable_if:"), list(self.until("E", Self::template_argument)?), text("]")]);
        }
        let result = if entity.is_template && !entity.has_no_result { Some(self.any_type()?) } else { None };
        let mut parameters = Vec::new();
        if !self.input.eat("v") {
            while !self.is_at_end_of_encoding() && !self.input.rest().starts_with('Q') {
                let is_object = entity.has_explicit_object && parameters.is_empty();
                parameters.push(sequence([text(if is_object { "this " } else { "" }), self.any_type()?]));
            }
        }
        if self.input.eat("Q") {
            suffix.extend([text(" requires "), self.within(Context::Constraint, Self::expression)?]);
        }
        Some(Rc::new(Node::Function {
            result,
            name: Some(name),
            parameters: list(parameters),
            suffix: sequence(suffix),
        }))
    }

    /// A whole name, which has template parameters of its own.
    pub fn encoding(&mut self) -> Option<Part> {
        let outer = std::mem::take(&mut self.arguments);
        let rule = if self.input.rest().starts_with(['T', 'G']) { Self::special_name } else { Self::function_or_data };
        let part = self.within(Context::Plain, |parser| parser.nested(rule));
        self.arguments = outer;
        part
    }

    /// `entity` is None for the name of a type.
    pub fn name(&mut self, entity: Option<&mut Entity>) -> Option<Part> {
        self.nested(|parser| {
            if parser.input.eat("N") {
                parser.nested_name(entity)
            } else if parser.input.eat("Z") {
                parser.local_name(entity)
            } else {
                parser.unscoped_name(entity)
            }
        })
    }

    fn unscoped_name(&mut self, mut entity: Option<&mut Entity>) -> Option<Part> {
        let scope = self.input.eat("St").then(|| text("std"));
        let is_substitution = scope.is_none() && self.input.rest().starts_with('S');
        let mut name =
            if is_substitution { self.substitution()? } else { self.unqualified_name(scope, entity.as_deref_mut())? };
        if self.input.rest().starts_with('I') {
            name = if is_substitution { name } else { self.remember(name)? };
            name = suffixed(name, self.template_arguments(entity.is_some())?);
            entity.into_iter().for_each(|entity| entity.is_template = true);
        }
        Some(name)
    }

    fn nested_name(&mut self, mut entity: Option<&mut Entity>) -> Option<Part> {
        let has_explicit_object = self.input.eat("H");
        let mut qualifiers = self.input.qualifiers();
        qualifiers.extend(self.input.eat_one_of(&[("R", " &"), ("O", " &&")]));
        if let Some(entity) = &mut entity {
            **entity = Entity { qualifiers, has_explicit_object, ..Entity::default() };
        }
        let mut scope: Option<Part> = None;
        loop {
            let is_template = self.input.rest().starts_with('I');
            let name = match self.input.bytes() {
                [b'S', ..] if scope.is_none() => {
                    scope = Some(if self.input.eat("St") { text("std") } else { self.substitution()? });
                    continue;
                }
                [b'I', ..] => suffixed(scope?, self.template_arguments(entity.is_some())?),
                [b'T', ..] => self.template_parameter()?,
                [b'D', b't' | b'T', ..] => self.decltype()?,
                _ => self.unqualified_name(scope, entity.as_deref_mut())?,
            };
            entity.iter_mut().for_each(|entity| entity.is_template = is_template);
            if self.input.eat("E") {
                return Some(name);
            }
            scope = Some(self.remember(name)?);
            // It marks a member in whose initialiser a lambda is.
            self.input.eat("M");
        }
    }

    fn local_name(&mut self, entity: Option<&mut Entity>) -> Option<Part> {
        let function = self.encoding()?;
        self.input.expect("E")?;
        if self.input.eat("d") {
            // The default argument in which it is.
            self.input.position(10)?;
        }
        let outer = entity.is_none().then(|| self.arguments.clone());
        let name = if self.input.eat("s") { text("string literal") } else { self.name(entity)? };
        self.arguments = outer.unwrap_or_else(|| std::mem::take(&mut self.arguments));
        self.input.skip_discriminator();
        Some(scoped(function, name))
    }

    pub fn source_name(&mut self) -> Option<Part> {
        let name = self.input.identifier()?;
        Some(text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    fn lambda(&mut self) -> Option<Part> {
        let outer = std::mem::take(&mut self.arguments);
        let mut declarations = Vec::new();
        while self.is_at_parameter_declaration() {
            let letter = if self.input.rest().starts_with("Tn") { 'N' } else { 'T' };
            let number = declarations.len().checked_sub(1).map_or(String::new(), |number| number.to_string());
            let name = text(format!("${letter}{number}"));
            declarations.push(sequence([self.parameter_declaration()?, Rc::clone(&name)]));
            self.arguments.push(name);
        }
        self.input.eat("v");
        let parameters = self.within(Context::Lambda, |parser| parser.until("E", Self::any_type))?;
        self.arguments = outer;
        let name = text(format!("'lambda{}'", self.input.digits()));
        self.input.expect("_")?;
        let template = (!declarations.is_empty()).then(|| Rc::new(Node::Arguments(declarations)));
        Some(sequence([name].into_iter().chain(template).chain([bracketed(list(parameters))])))
    }

    /// It spells `class` out, if that is abbreviated.
    fn constructor_or_destructor(&mut self, class: &mut Part) -> Option<Part> {
        let name = name_of_constructor(class);
        if let Node::Standard(standard) = **class {
            *class = text(format!("std::{}{}", standard.template, standard.arguments));
        }
        let is_inherited = self.input.rest().starts_with("CI");
        let mark = self.input.eat_one_of(&[("CI", ""), ("C", ""), ("D", "~")])?;
        self.input.take(1)?;
        if is_inherited {
            self.name(None)?;
        }
        Some(sequence([text(mark), name]))
    }

    fn unqualified_name(&mut self, mut scope: Option<Part>, entity: Option<&mut Entity>) -> Option<Part> {
        let is_friend = scope.is_some() && self.input.eat("F");
        // It marks internal linkage.
        self.input.eat("L");
        let has_no_result = matches!(self.input.bytes(), [b'C', ..] | [b'D', b'0'..=b'5', ..] | [b'c', b'v', ..]);
        let mut name = match self.input.bytes() {
            [b'0'..=b'9', ..] => self.source_name()?,
            _ if self.input.eat("Ul") => self.lambda()?,
            _ if self.input.eat("Ut") => {
                Some(text(format!("'unnamed{}'", self.input.digits()))).filter(|_| self.input.eat("_"))?
            }
            _ if self.input.eat("DC") => sequence([text("["), list(self.until("E", Self::source_name)?), text("]")]),
            [b'C' | b'D', ..] => self.constructor_or_destructor(scope.as_mut()?)?,
            _ => self.operator_name(entity.is_some())?,
        };
        entity.into_iter().for_each(|entity| entity.has_no_result = has_no_result);
        let mut tags = String::new();
        while self.input.eat("B") {
            tags += &format!("[abi:{}]", self.input.identifier()?);
        }
        if !tags.is_empty() {
            name = suffixed(name, text(tags));
        }
        if is_friend {
            name = sequence([text("friend "), name]);
        }
        Some(match scope {
            Some(scope) => scoped(scope, name),
            None => name,
        })
    }
}
