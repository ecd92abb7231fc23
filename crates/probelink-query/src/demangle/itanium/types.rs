//! Types.

use std::rc::Rc;

use crate::demangle::itanium::node::{Node, Part, bracketed, list, sequence, suffixed, text};
use crate::demangle::itanium::parser::{Context, Parser};

const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"),
    ("w", "wchar_t"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("i", "int"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("z", "..."),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("Df", "decimal32"),
    ("Dh", "half"),
    ("Di", "char32_t"),
    ("Ds", "char16_t"),
    ("Du", "char8_t"),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"),
    ("DF16b", "std::bfloat16_t"),
];
const KEYWORDS: [(&str, &str); 3] = [("Ts", "struct "), ("Tu", "union "), ("Te", "enum ")];

impl Parser<'_> {
    pub fn decltype(&mut self) -> Option<Part> {
        self.input.take(2)?;
        let expression = self.expression()?;
        self.input.eat("E").then(|| sequence([text("decltype"), bracketed(expression)]))
    }

    fn function_type(&mut self) -> Option<Part> {
        let mut suffix = vec![text(self.input.qualifiers())];
        let exceptions = if self.input.eat("Do") {
            text(" noexcept")
        } else if self.input.eat("DO") {
            sequence([text(" noexcept"), bracketed(list(self.until("E", Self::expression)?))])
        } else if self.input.eat("Dw") {
            sequence([text(" throw"), bracketed(list(self.until("E", Self::any_type)?))])
        } else {
            text("")
        };
        self.input.expect("F")?;
        // It marks `extern "C"`.
        self.input.eat("Y");
        let result = Some(self.any_type()?);
        let mut parameters = Vec::new();
        loop {
            self.input.eat("v");
            if let Some(reference) = self.input.eat_one_of(&[("E", ""), ("RE", " &"), ("OE", " &&")]) {
                suffix.extend([text(reference), exceptions]);
                let (parameters, suffix) = (list(parameters), sequence(suffix));
                return Some(Rc::new(Node::Function { result, name: None, parameters, suffix }));
            }
            parameters.push(self.any_type()?);
        }
    }

    /// That of an array or a vector, or the bits of an integer.
    fn length(&mut self) -> Option<Part> {
        let length = match self.input.bytes() {
            [b'0'..=b'9' | b'_', ..] => text(self.input.digits()),
            _ => self.expression()?,
        };
        self.input.eat("_").then_some(length)
    }

    /// After a template parameter or a substitution. Those after the type of a conversion operator are the operator's.
    fn has_arguments(&self) -> bool {
        self.input.rest().starts_with('I') && self.context != Context::Conversion
    }

    fn is_at_function_type(&self) -> bool {
        let after_qualifiers = self.input.rest().trim_start_matches(['r', 'V', 'K']);
        matches!(after_qualifiers.as_bytes(), [b'F', ..] | [b'D', b'o' | b'O' | b'w', ..])
    }

    fn compound_type(&mut self) -> Option<Part> {
        let node = match self.input.bytes() {
            _ if self.is_at_function_type() => return self.function_type(),
            [b'r' | b'V' | b'K', ..] => {
                let qualifiers = self.input.qualifiers();
                Node::Qualified(self.any_type()?, qualifiers)
            }
            [b'U', b'0'..=b'9', ..] => {
                self.input.take(1)?;
                let qualifier = format!(" {}", self.input.identifier()?);
                Node::Qualified(self.any_type()?, qualifier)
            }
            _ if self.input.eat("P") => Node::Pointer(self.any_type()?),
            _ if self.input.eat("R") => Node::Reference { target: self.any_type()?, is_rvalue: false },
            _ if self.input.eat("O") => Node::Reference { target: self.any_type()?, is_rvalue: true },
            _ if self.input.eat("C") => Node::Qualified(self.any_type()?, " complex".into()),
            _ if self.input.eat("M") => Node::MemberPointer { class: self.any_type()?, member: self.any_type()? },
            _ if self.input.eat("A") => Node::Array { length: self.length()?, element: self.any_type()? },
            _ if self.input.eat("Dp") => Node::Expansion(self.any_type()?),
            _ if self.input.eat("Dv") => {
                let length = self.length()?;
                Node::Sequence(vec![self.any_type()?, text(" vector["), length, text("]")])
            }
            _ if self.input.eat("u") => {
                let name = self.source_name()?;
                let operands = if self.input.eat("I") { Some(self.until("E", Self::template_argument)?) } else { None };
                Node::Sequence([name].into_iter().chain(operands.map(list).map(bracketed)).collect())
            }
            [b'D', b't' | b'T', ..] => return self.decltype(),
            _ if let Some(keyword) = self.input.eat_one_of(&KEYWORDS) => {
                Node::Sequence(vec![text(keyword), self.name(None)?])
            }
            [b'T', ..] => {
                let parameter = self.template_parameter()?;
                if !self.has_arguments() {
                    return Some(parameter);
                }
                Node::Suffixed(self.remember(parameter)?, self.template_arguments(false)?)
            }
            _ => return self.name(None),
        };
        Some(Rc::new(node))
    }

    pub fn any_type(&mut self) -> Option<Part> {
        if let Some(name) = self.input.eat_one_of(&BUILT_IN) {
            return Some(text(name));
        }
        let part = match self.input.bytes() {
            _ if self.input.eat("DF") => return Some(sequence([text("_Float"), self.length()?])),
            _ if let Some(name) = self.input.eat_one_of(&[("DB", "_BitInt"), ("DU", "unsigned _BitInt")]) => {
                sequence([text(name), bracketed(self.length()?)])
            }
            [b'S', next, ..] if *next != b't' => {
                let earlier = self.substitution()?;
                if !self.has_arguments() {
                    return Some(earlier);
                }
                suffixed(earlier, self.template_arguments(false)?)
            }
            _ => self.nested(Self::compound_type)?,
        };
        self.remember(part)
    }
}
