//! Writes a name. A type has two sides, between which goes the name of whatever has that type.

use crate::demangle::itanium::node::{Node, Part, Precedence};

/// Back references let a short symbol stand for an enormous name, or for one that holds itself.
const MAX_LENGTH: usize = 1 << 16;
const MAX_STEPS: usize = 1 << 20;
const MAX_DEPTH: usize = 512;

/// One turn of an expansion.
#[derive(Clone, Copy, Default)]
struct Turn {
    number: usize,
    /// The size of the pack, once one has been met.
    count: Option<usize>,
}

#[derive(Default)]
struct Printer {
    text: String,
    turn: Turn,
    is_among_arguments: bool,
    steps: usize,
    depth: usize,
}

pub fn text_of(name: &Part) -> Option<String> {
    let mut printer = Printer::default();
    printer.whole(name)?;
    Some(printer.text)
}

impl Printer {
    /// What a template parameter stands for in this turn. None for an empty pack.
    fn resolve<'p>(&mut self, mut node: &'p Node) -> Option<&'p Node> {
        for _ in 0..MAX_DEPTH {
            node = match node {
                Node::Pack(elements) => {
                    self.turn.count.get_or_insert(elements.len());
                    elements.get(self.turn.number)?
                }
                Node::Forward(argument) => argument.get()?,
                _ => return Some(node),
            };
        }
        None
    }

    /// The type under any qualifiers.
    fn unqualified<'p>(&mut self, node: &'p Node) -> Option<&'p Node> {
        match self.resolve(node)? {
            Node::Qualified(inner, _) => self.resolve(inner),
            other => Some(other),
        }
    }

    /// What opens the brackets that a pointer to `target` needs, if it does.
    fn opening(&mut self, target: &Node) -> Option<&'static str> {
        match self.unqualified(target)? {
            Node::Array { .. } => Some(" ("),
            Node::Function { .. } => Some("("),
            _ => None,
        }
    }

    fn has_right_side(&mut self, mut node: &Node) -> bool {
        for _ in 0..MAX_DEPTH {
            match self.unqualified(node) {
                Some(Node::Pointer(inner) | Node::Reference { target: inner, .. }) => node = inner,
                Some(Node::MemberPointer { member, .. }) => node = member,
                other => return matches!(other, Some(Node::Array { .. } | Node::Function { .. })),
            }
        }
        false
    }

    /// The target and the mark of a pointer or a reference. A reference to a reference is one reference.
    fn indirection<'p>(&mut self, node: &'p Node) -> Option<(&'p Node, &'static str)> {
        let (mut target, mut is_rvalue) = match node {
            Node::Pointer(target) => return Some((target, "*")),
            Node::Reference { target, is_rvalue } => (&**target, *is_rvalue),
            _ => return None,
        };
        for _ in 0..MAX_DEPTH {
            let Some(Node::Reference { target: inner, is_rvalue: inner_is }) = self.resolve(target) else { break };
            target = inner;
            is_rvalue &= inner_is;
        }
        Some((target, if is_rvalue { "&&" } else { "&" }))
    }

    fn within_limits(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.steps += 1;
        self.depth += 1;
        (self.steps < MAX_STEPS && self.depth < MAX_DEPTH && self.text.len() < MAX_LENGTH).then(|| write(self))??;
        self.depth -= 1;
        Some(())
    }

    fn whole(&mut self, node: &Node) -> Option<()> {
        self.left(node)?;
        self.right(node)
    }

    fn enclosed(&mut self, brackets: [char; 2], write: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let outer = std::mem::replace(&mut self.is_among_arguments, brackets[0] == '<');
        self.text.push(brackets[0]);
        write(self)?;
        self.text.push(brackets[1]);
        self.is_among_arguments = outer;
        Some(())
    }

    fn bracketed_if(&mut self, needs_brackets: bool, node: &Node) -> Option<()> {
        if needs_brackets { self.enclosed(['(', ')'], |printer| printer.whole(node)) } else { self.whole(node) }
    }

    fn list(&mut self, parts: &[Part]) -> Option<()> {
        let start = self.text.len();
        for part in parts {
            let before_comma = self.text.len();
            self.text += if before_comma > start { ", " } else { "" };
            let after_comma = self.text.len();
            self.bracketed_if(matches!(**part, Node::Expression(Precedence::Comma, _)), part)?;
            if self.text.len() == after_comma {
                self.text.truncate(before_comma);
            }
        }
        Some(())
    }

    fn expansion(&mut self, pattern: &Node) -> Option<()> {
        let outer = std::mem::take(&mut self.turn);
        let start = self.text.len();
        self.whole(pattern)?;
        match self.turn.count {
            None => self.text += "...",
            Some(0) => self.text.truncate(start),
            Some(count) => {
                for number in 1..count {
                    self.turn.number = number;
                    self.text += ", ";
                    self.whole(pattern)?;
                }
            }
        }
        self.turn = outer;
        Some(())
    }

    fn left(&mut self, node: &Node) -> Option<()> {
        self.resolve(node).map_or(Some(()), |node| self.within_limits(|printer| printer.left_of_resolved(node)))
    }

    fn left_of_resolved(&mut self, node: &Node) -> Option<()> {
        match node {
            Node::Text(text) => self.text += text,
            Node::Sequence(parts) => parts.iter().try_for_each(|part| self.whole(part))?,
            Node::List(parts) => self.list(parts)?,
            Node::Standard(standard) => self.text.extend(["std::", standard.short]),
            Node::Scoped(scope, name) => {
                self.whole(scope)?;
                self.text += "::";
                self.whole(name)?;
            }
            Node::Suffixed(name, suffix) => {
                self.whole(name)?;
                self.whole(suffix)?;
            }
            Node::Arguments(arguments) => self.enclosed(['<', '>'], |printer| printer.list(arguments))?,
            Node::Bracketed(inner) => self.bracketed_if(true, inner)?,
            Node::Qualified(inner, qualifiers) => {
                self.left(inner)?;
                self.text += qualifiers;
            }
            Node::Pointer(_) | Node::Reference { .. } => {
                let (target, mark) = self.indirection(node)?;
                self.left(target)?;
                let opening = self.opening(target);
                self.text.extend(opening.into_iter().chain([mark]));
            }
            Node::MemberPointer { class, member } => {
                self.left(member)?;
                let opening = if self.opening(member).is_some() { "(" } else { " " };
                self.text += opening;
                self.whole(class)?;
                self.text += "::*";
            }
            Node::Array { element, .. } => self.left(element)?,
            Node::Function { result, name, .. } => {
                if let Some(result) = result {
                    self.left(result)?;
                    let is_spaced = name.is_none() || !self.has_right_side(result);
                    self.text += if is_spaced { " " } else { "" };
                }
                name.iter().try_for_each(|name| self.whole(name))?;
            }
            Node::Expansion(pattern) => self.expansion(pattern)?,
            Node::Expression(_, inner) => self.whole(inner)?,
            Node::Operand { limit, is_strict, operand } => {
                let own = if let Node::Expression(own, _) = **operand { own } else { Precedence::Primary };
                self.bracketed_if(own > *limit || own == *limit && *is_strict, operand)?;
            }
            Node::WithGreater(inner) => self.bracketed_if(self.is_among_arguments, inner)?,
            Node::Pack(_) | Node::Forward(_) => {}
        }
        Some(())
    }

    fn right(&mut self, node: &Node) -> Option<()> {
        self.resolve(node).map_or(Some(()), |node| self.within_limits(|printer| printer.right_of_resolved(node)))
    }

    fn right_of_resolved(&mut self, node: &Node) -> Option<()> {
        let target = match node {
            Node::Qualified(inner, _) => return self.right(inner),
            Node::Array { element, length } => {
                self.text += if self.text.ends_with(']') { "" } else { " " };
                self.enclosed(['[', ']'], |printer| printer.whole(length))?;
                return self.right(element);
            }
            Node::Function { result, parameters, suffix, .. } => {
                self.bracketed_if(true, parameters)?;
                result.iter().try_for_each(|result| self.right(result))?;
                return self.whole(suffix);
            }
            Node::MemberPointer { member, .. } => member,
            Node::Pointer(_) | Node::Reference { .. } => self.indirection(node)?.0,
            _ => return Some(()),
        };
        if self.opening(target).is_some() {
            self.text += ")";
        }
        self.right(target)
    }
}
