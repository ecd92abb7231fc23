//! What a name remembers while it is read: its earlier parts, and the arguments of its template.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::demangle::itanium::cursor::Cursor;
use crate::demangle::itanium::node::{Node, Part, Standard, list, sequence, text};

const MAX_DEPTH: usize = 192;
/// Parts are freed by recursion, and each may hold the one before it.
const MAX_SUBSTITUTIONS: usize = 2048;

const CHARACTERS: &str = "<char, std::char_traits<char>>";
const STANDARD: [(&str, Standard); 6] = [
    ("Sa", Standard { short: "allocator", template: "allocator", arguments: "" }),
    ("Sb", Standard { short: "basic_string", template: "basic_string", arguments: "" }),
    (
        "Ss",
        Standard {
            short: "string",
            template: "basic_string",
            arguments: "<char, std::char_traits<char>, std::allocator<char>>",
        },
    ),
    ("Si", Standard { short: "istream", template: "basic_istream", arguments: CHARACTERS }),
    ("So", Standard { short: "ostream", template: "basic_ostream", arguments: CHARACTERS }),
    ("Sd", Standard { short: "iostream", template: "basic_iostream", arguments: CHARACTERS }),
];

/// Where a template parameter is met.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Plain,
    /// In the type of a conversion operator, which comes before the template's arguments.
    Conversion,
    /// Among the parameters of a lambda, where it may be an `auto`.
    Lambda,
    /// In a `requires` clause, where it keeps its own name.
    Constraint,
}

/// The other files of this directory add the rules of the grammar.
pub struct Parser<'n> {
    pub input: Cursor<'n>,
    pub context: Context,
    /// What each template parameter stands for.
    pub arguments: Vec<Part>,
    /// Parameters that wait for their arguments, each with its position.
    pub forward: Vec<(usize, Part)>,
    substitutions: Vec<Part>,
    depth: usize,
}

impl<'n> Parser<'n> {
    pub fn new(input: &'n str) -> Self {
        Self {
            input: Cursor::new(input),
            context: Context::Plain,
            arguments: Vec::new(),
            forward: Vec::new(),
            substitutions: Vec::new(),
            depth: 0,
        }
    }

    /// For each rule that can lead back to itself.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Part>) -> Option<Part> {
        self.depth += 1;
        let part = (self.depth < MAX_DEPTH).then(|| rule(self))?;
        self.depth -= 1;
        part
    }

    pub fn within<T>(&mut self, context: Context, rule: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let result = rule(self);
        self.context = outer;
        result
    }

    /// Applies `rule` up to the code `end`.
    pub fn until(&mut self, end: &str, rule: impl Fn(&mut Self) -> Option<Part>) -> Option<Vec<Part>> {
        let mut parts = Vec::new();
        while !self.input.eat(end) {
            parts.push(rule(self)?);
        }
        Some(parts)
    }

    /// Lets the rest of the name refer to `part`.
    pub fn remember(&mut self, part: Part) -> Option<Part> {
        self.substitutions.push(Rc::clone(&part));
        (self.substitutions.len() < MAX_SUBSTITUTIONS).then_some(part)
    }

    pub fn substitution(&mut self) -> Option<Part> {
        if let Some(standard) = self.input.eat_one_of(&STANDARD) {
            return Some(Rc::new(Node::Standard(standard)));
        }
        self.input.expect("S")?;
        self.substitutions.get(self.input.position(36)?).cloned()
    }

    pub fn template_parameter(&mut self) -> Option<Part> {
        let start = self.input.rest();
        self.input.expect("T")?;
        let has_level = self.input.eat("L") && self.input.position(10).is_some();
        let position = self.input.position(10)?;
        match self.context {
            Context::Constraint => Some(text(&start[..start.len() - self.input.rest().len() - 1])),
            Context::Conversion => {
                let part = Rc::new(Node::Forward(OnceCell::new()));
                self.forward.push((position, Rc::clone(&part)));
                Some(part)
            }
            Context::Lambda => Some(self.arguments.get(position).cloned().unwrap_or_else(|| text("auto"))),
            Context::Plain => self.arguments.get(position).filter(|_| !has_level).cloned(),
        }
    }

    pub fn is_at_parameter_declaration(&self) -> bool {
        matches!(self.input.bytes(), [b'T', b'y' | b'p' | b't' | b'n' | b'k', ..])
    }

    /// The declaration of a template parameter, up to its name.
    pub fn parameter_declaration(&mut self) -> Option<Part> {
        self.nested(|parser| match parser.input.take(2)? {
            "Ty" => Some(text("typename ")),
            "Tk" => Some(sequence([parser.name(None)?, text(" ")])),
            "Tn" => Some(sequence([parser.any_type()?, text(" ")])),
            "Tp" => Some(sequence([parser.parameter_declaration()?, text("...")])),
            "Tt" => {
                let parameters = parser.until("E", Self::parameter_declaration)?;
                Some(sequence([text("template<"), list(parameters), text("> typename ")]))
            }
            _ => None,
        })
    }

    pub fn template_argument(&mut self) -> Option<Part> {
        self.nested(|parser| {
            if parser.is_at_parameter_declaration() {
                parser.parameter_declaration()?;
                parser.template_argument()
            } else if parser.input.eat("X") {
                parser.expression().filter(|_| parser.input.eat("E"))
            } else if parser.input.eat("J") {
                parser.until("E", Self::template_argument).map(list)
            } else if parser.input.rest().starts_with('L') {
                parser.literal()
            } else {
                parser.any_type()
            }
        })
    }

    /// With `are_of_entity`, they are what the template parameters stand for from now on.
    pub fn template_arguments(&mut self, are_of_entity: bool) -> Option<Part> {
        self.input.expect("I")?;
        if are_of_entity {
            self.arguments.clear();
        }
        let mut arguments = Vec::new();
        while !self.input.eat("E") {
            if self.input.eat("Q") {
                self.within(Context::Constraint, Self::expression)?;
                continue;
            }
            let argument = self.template_argument()?;
            if are_of_entity {
                self.arguments.push(match &*argument {
                    Node::List(elements) => Rc::new(Node::Pack(elements.clone())),
                    _ => Rc::clone(&argument),
                });
            }
            arguments.push(argument);
        }
        Some(Rc::new(Node::Arguments(arguments)))
    }
}
