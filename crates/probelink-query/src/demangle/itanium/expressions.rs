//! Operators, and the expressions in `decltype` and in template arguments.

use std::rc::Rc;

use crate::demangle::itanium::node::{Node, Part, Precedence, bracketed, list, scoped, sequence, suffixed, text};
use crate::demangle::itanium::parser::{Context, Parser};

/// Each operator as `CODE=SYMBOL`.
const BINARY: [(Precedence, &str); 14] = [
    (Precedence::MemberPointer, "pm=->* ds=.*"),
    (Precedence::Product, "ml=* dv=/ rm=%"),
    (Precedence::Sum, "pl=+ mi=-"),
    (Precedence::Shift, "ls=<< rs=>>"),
    (Precedence::Comparison, "ss=<=>"),
    (Precedence::Relation, "lt=< gt=> le=<= ge=>="),
    (Precedence::Equality, "eq=== ne=!="),
    (Precedence::BitAnd, "an=&"),
    (Precedence::BitXor, "eo=^"),
    (Precedence::BitOr, "or=|"),
    (Precedence::And, "aa=&&"),
    (Precedence::Or, "oo=||"),
    (Precedence::Assignment, "aS== pL=+= mI=-= mL=*= dV=/= rM=%= aN=&= oR=|= eO=^= lS=<<= rS=>>="),
    (Precedence::Comma, "cm=,"),
];
const PREFIXES: &str = "ps=+ ng=- ad=& de=* co=~ nt=!";
const STEPS: &str = "pp=++ mm=--";
const MEMBERS: &str = "dt=. pt=->";
const OTHERS: &str = "cl=() ix=[] qu=?";
const WORDS: &str = "nw=new na=new[] dl=delete da=delete[] aw=co_await";
const CASTS: &str = "sc=static_cast dc=dynamic_cast rc=reinterpret_cast cc=const_cast";
const OF_TYPES: &str = "st=sizeof at=alignof ti=typeid";
const OF_EXPRESSIONS: &str = "sz=sizeof az=alignof te=typeid nx=noexcept";
const INTEGER_SUFFIXES: [(&str, &str); 6] = [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];

fn with_precedence(precedence: Precedence, parts: impl IntoIterator<Item = Part>) -> Part {
    Rc::new(Node::Expression(precedence, sequence(parts)))
}

impl Parser<'_> {
    fn symbol_of(&mut self, table: &'static str) -> Option<&'static str> {
        table.split(' ').find(|entry| self.input.eat(&entry[..2])).map(|entry| &entry[3..])
    }

    fn binary_operator(&mut self) -> Option<(Precedence, &'static str)> {
        BINARY.iter().find_map(|(precedence, table)| Some((*precedence, self.symbol_of(table)?)))
    }

    /// With `is_of_entity`, template arguments may follow it.
    pub fn operator_name(&mut self, is_of_entity: bool) -> Option<Part> {
        if self.input.eat("cv") {
            let context = if is_of_entity { Context::Conversion } else { self.context };
            return Some(sequence([text("operator "), self.within(context, Self::any_type)?]));
        }
        if self.input.eat("li") {
            return Some(sequence([text("operator\"\" "), self.source_name()?]));
        }
        if let Some(word) = self.symbol_of(WORDS) {
            return Some(text(format!("operator {word}")));
        }
        let unary = [PREFIXES, STEPS, MEMBERS, OTHERS].into_iter().find_map(|table| self.symbol_of(table));
        Some(text(format!("operator{}", unary.or_else(|| Some(self.binary_operator()?.1))?)))
    }

    pub fn literal(&mut self) -> Option<Part> {
        self.input.expect("L")?;
        let constants = [("b0", "false"), ("b1", "true"), ("Dn0", "nullptr"), ("Dn", "nullptr")];
        let literal = if let Some(constant) = self.input.eat_one_of(&constants) {
            text(constant)
        } else if let Some(suffix) = self.input.eat_one_of(&INTEGER_SUFFIXES) {
            text(self.input.signed_number()? + suffix)
        } else if self.input.eat("_Z") || self.input.eat("Z") {
            self.encoding()?
        } else if self.input.rest().starts_with('A') {
            sequence([text("\"<"), self.any_type()?, text(">\"")])
        } else if self.input.rest().starts_with(['f', 'd', 'e']) {
            return None;
        } else {
            sequence([bracketed(self.any_type()?), text(self.input.signed_number()?)])
        };
        self.input.eat("E").then_some(literal)
    }

    fn with_any_arguments(&mut self, name: Part) -> Option<Part> {
        Some(if self.input.rest().starts_with('I') { suffixed(name, self.template_arguments(false)?) } else { name })
    }

    fn simple_name(&mut self) -> Option<Part> {
        let name = self.source_name()?;
        self.with_any_arguments(name)
    }

    fn dependent_scope(&mut self) -> Option<Part> {
        let scope = match self.input.bytes() {
            [b'T', ..] => self.template_parameter().and_then(|parameter| self.remember(parameter))?,
            [b'D', ..] => self.decltype().and_then(|decltype| self.remember(decltype))?,
            _ => self.substitution()?,
        };
        self.with_any_arguments(scope)
    }

    fn last_part_of_name(&mut self) -> Option<Part> {
        match self.input.bytes() {
            [b'0'..=b'9', ..] => self.simple_name(),
            [b'd', b'n', b'0'..=b'9', ..] if self.input.eat("dn") => Some(sequence([text("~"), self.simple_name()?])),
            _ if self.input.eat("dn") => Some(sequence([text("~"), self.dependent_scope()?])),
            _ => {
                self.input.eat("on");
                let name = self.operator_name(false)?;
                self.with_any_arguments(name)
            }
        }
    }

    /// A name that the compiler has not looked up, since it depends on a template parameter.
    fn unresolved_name(&mut self) -> Option<Part> {
        let mut scopes = Vec::new();
        if self.input.eat("srN") {
            scopes.push(self.dependent_scope()?);
            scopes.extend(self.until("E", Self::simple_name)?);
        } else if self.input.eat("sr") {
            match self.input.bytes() {
                [b'0'..=b'9', ..] => scopes = self.until("E", Self::simple_name)?,
                // gcc writes a whole type here.
                [b'S', b't', ..] => scopes.push(self.any_type()?),
                _ => scopes.push(self.dependent_scope()?),
            }
        }
        let name = self.last_part_of_name()?;
        Some(match scopes.split_first() {
            Some((first, others)) => {
                let inner = others.iter().flat_map(|scope| [text("::"), Rc::clone(scope)]);
                scoped(sequence([Rc::clone(first)].into_iter().chain(inner)), name)
            }
            None => name,
        })
    }

    fn operand(&mut self, limit: Precedence, is_strict: bool) -> Option<Part> {
        Some(Rc::new(Node::Operand { limit, is_strict, operand: self.expression()? }))
    }

    fn expressions(&mut self) -> Option<Part> {
        self.until("E", Self::expression).map(list)
    }

    fn binary(&mut self, precedence: Precedence, symbol: &str) -> Option<Part> {
        let groups_rightwards = precedence == Precedence::Assignment;
        let left = self.operand(precedence, groups_rightwards)?;
        let right = self.operand(precedence, !groups_rightwards)?;
        let spaced = match precedence {
            Precedence::MemberPointer => symbol.to_owned(),
            Precedence::Comma => ", ".into(),
            _ => format!(" {symbol} "),
        };
        let whole = sequence([left, text(spaced), right]);
        let has_greater = symbol == ">" || symbol == ">>";
        Some(with_precedence(precedence, [if has_greater { Rc::new(Node::WithGreater(whole)) } else { whole }]))
    }

    /// `(pack op ...)` and its kin. `kind` is the second letter of its code.
    fn fold(&mut self, kind: &str) -> Option<Part> {
        let symbol = self.binary_operator()?.1;
        let mut operands = vec![self.expression()?];
        if kind == "L" || kind == "R" {
            operands.push(self.expression()?);
        }
        let pack = usize::from(kind == "L");
        operands[pack] = bracketed(Rc::new(Node::Expansion(Rc::clone(&operands[pack]))));
        operands.insert(if kind == "l" { 0 } else { 1 }, text("..."));
        let parts = operands.into_iter().flat_map(|operand| [text(format!(" {symbol} ")), operand]);
        Some(bracketed(sequence(parts.skip(1))))
    }

    fn new_expression(&mut self, word: &str) -> Option<Part> {
        let mut parts = vec![text(word)];
        let placement = self.until("_", Self::expression)?;
        parts.extend((!placement.is_empty()).then(|| bracketed(list(placement))));
        parts.extend([text(" "), self.any_type()?]);
        self.input.eat("pi");
        let arguments = self.until("E", Self::expression)?;
        parts.extend((!arguments.is_empty()).then(|| bracketed(list(arguments))));
        Some(with_precedence(Precedence::Unary, parts))
    }

    fn function_parameter(&mut self) -> Option<Part> {
        if self.input.eat("fL") {
            self.input.digits();
            self.input.expect("p")?;
        } else {
            self.input.expect("fp")?;
        }
        if self.input.eat("T") {
            return Some(text("this"));
        }
        self.input.qualifiers();
        Some(text(format!("fp{}", self.input.digits()))).filter(|_| self.input.eat("_"))
    }

    /// An expression that binds as tightly as a call.
    fn postfix(&mut self, after: impl FnOnce(&mut Self) -> Option<Part>) -> Option<Part> {
        Some(with_precedence(Precedence::Postfix, [self.operand(Precedence::Postfix, false)?, after(self)?]))
    }

    fn prefix(&mut self, symbol: &str) -> Option<Part> {
        Some(with_precedence(Precedence::Unary, [text(symbol), self.operand(Precedence::Unary, true)?]))
    }

    fn any_expression(&mut self) -> Option<Part> {
        let call_like =
            |word: &str, operand| with_precedence(Precedence::Unary, [text(format!("{word} ")), bracketed(operand)]);
        match self.input.bytes() {
            [b'L', ..] => self.literal(),
            [b'T', ..] => self.template_parameter(),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => self.function_parameter(),
            [b'f', b'l' | b'r' | b'L' | b'R', ..] => self.input.take(2).and_then(|code| self.fold(&code[1..])),
            _ if self.input.eat("gs") => Some(sequence([text("::"), self.expression()?])),
            _ if let Some((precedence, symbol)) = self.binary_operator() => self.binary(precedence, symbol),
            _ if let Some(symbol) = self.symbol_of(PREFIXES) => self.prefix(symbol),
            _ if let Some(symbol) = self.symbol_of(STEPS) => {
                if self.input.eat("_") {
                    self.prefix(symbol)
                } else {
                    self.postfix(|_| Some(text(symbol)))
                }
            }
            _ if let Some(symbol) = self.symbol_of(MEMBERS) => {
                self.postfix(|parser| Some(sequence([text(symbol), parser.expression()?])))
            }
            _ if self.input.eat("cl") => self.postfix(|parser| parser.expressions().map(bracketed)),
            _ if self.input.eat("ix") => {
                self.postfix(|parser| Some(sequence([text("["), parser.expression()?, text("]")])))
            }
            _ if self.input.eat("qu") => {
                let condition = self.operand(Precedence::Conditional, true)?;
                let choices =
                    [text(" ? "), self.expression()?, text(" : "), self.operand(Precedence::Assignment, false)?];
                Some(with_precedence(Precedence::Conditional, [condition].into_iter().chain(choices)))
            }
            _ if self.input.eat("cv") => {
                let target = bracketed(self.any_type()?);
                let operands = if self.input.eat("_") { self.expressions()? } else { self.expression()? };
                Some(with_precedence(Precedence::Cast, [target, bracketed(operands)]))
            }
            _ if let Some(cast) = self.symbol_of(CASTS) => {
                let target = Rc::new(Node::Arguments(vec![self.any_type()?]));
                Some(with_precedence(Precedence::Postfix, [text(cast), target, bracketed(self.expression()?)]))
            }
            _ if let Some(word) = self.symbol_of(OF_TYPES) => Some(call_like(word, self.any_type()?)),
            _ if let Some(word) = self.symbol_of(OF_EXPRESSIONS) => Some(call_like(word, self.expression()?)),
            _ if let Some(word) = self.symbol_of(WORDS) => {
                if word.starts_with("new") {
                    self.new_expression(word)
                } else {
                    self.prefix(&format!("{word} "))
                }
            }
            _ if self.input.eat("il") => Some(sequence([text("{"), self.expressions()?, text("}")])),
            _ if self.input.eat("tl") => Some(sequence([self.any_type()?, text("{"), self.expressions()?, text("}")])),
            _ if self.input.eat("sp") => Some(Rc::new(Node::Expansion(self.expression()?))),
            _ if self.input.eat("sZ") => {
                Some(sequence([text("sizeof..."), bracketed(Rc::new(Node::Expansion(self.expression()?)))]))
            }
            _ if self.input.eat("sP") => Some(call_like("sizeof...", list(self.until("E", Self::template_argument)?))),
            _ if self.input.eat("tw") => Some(sequence([text("throw "), self.expression()?])),
            _ if self.input.eat("tr") => Some(text("throw")),
            _ if self.input.eat("u") => {
                Some(sequence([self.source_name()?, bracketed(list(self.until("E", Self::template_argument)?))]))
            }
            _ => self.unresolved_name(),
        }
    }

    pub fn expression(&mut self) -> Option<Part> {
        self.nested(Self::any_expression)
    }
}
