//! The parts of a name. They are shared, since a name refers back to its own earlier parts.

use std::cell::OnceCell;
use std::rc::Rc;

pub type Part = Rc<Node>;

/// How tightly an expression binds, the tightest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Primary,
    Postfix,
    Unary,
    Cast,
    MemberPointer,
    Product,
    Sum,
    Shift,
    Comparison,
    Relation,
    Equality,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Conditional,
    Assignment,
    Comma,
}

/// An abbreviation such as `Ss`.
#[derive(Clone, Copy)]
pub struct Standard {
    pub short: &'static str,
    /// Its constructors have the name of this template.
    pub template: &'static str,
    pub arguments: &'static str,
}

pub enum Node {
    Text(String),
    /// One part after the other.
    Sequence(Vec<Part>),
    /// With commas between those that are not empty.
    List(Vec<Part>),
    Standard(Standard),
    /// A name after its scope.
    Scoped(Part, Part),
    /// A name with template arguments or an ABI tag.
    Suffixed(Part, Part),
    /// In angle brackets.
    Arguments(Vec<Part>),
    /// In round brackets, where a `>` is safe.
    Bracketed(Part),

    /// A type, and such words as ` const`.
    Qualified(Part, String),
    Pointer(Part),
    Reference {
        target: Part,
        is_rvalue: bool,
    },
    MemberPointer {
        class: Part,
        member: Part,
    },
    Array {
        element: Part,
        length: Part,
    },
    /// A type, if it has no name. `suffix` has its qualifiers.
    Function {
        result: Option<Part>,
        name: Option<Part>,
        parameters: Part,
        suffix: Part,
    },

    /// A template parameter that stands for many. It shows one of them in each turn of an expansion.
    Pack(Vec<Part>),
    Expansion(Part),
    /// A template parameter whose argument comes later, as in `operator T<int>`.
    Forward(OnceCell<Part>),

    Expression(Precedence, Part),
    /// An expression that needs brackets if it binds less tightly than this, or with `is_strict`, equally.
    Operand {
        limit: Precedence,
        is_strict: bool,
        operand: Part,
    },
    /// An expression with a `>`, which needs brackets among template arguments.
    WithGreater(Part),
}

pub fn text(text: impl Into<String>) -> Part {
    Rc::new(Node::Text(text.into()))
}

pub fn sequence(parts: impl IntoIterator<Item = Part>) -> Part {
    Rc::new(Node::Sequence(parts.into_iter().collect()))
}

pub fn list(parts: Vec<Part>) -> Part {
    Rc::new(Node::List(parts))
}

pub fn bracketed(inner: Part) -> Part {
    Rc::new(Node::Bracketed(inner))
}

pub fn scoped(scope: Part, name: Part) -> Part {
    Rc::new(Node::Scoped(scope, name))
}

pub fn suffixed(name: Part, suffix: Part) -> Part {
    Rc::new(Node::Suffixed(name, suffix))
}

/// What the constructors of `class` are called.
pub fn name_of_constructor(mut class: &Part) -> Part {
    loop {
        match &**class {
            Node::Scoped(_, name) | Node::Suffixed(name, _) => class = name,
            Node::Standard(standard) => return text(standard.template),
            _ => return Rc::clone(class),
        }
    }
}
