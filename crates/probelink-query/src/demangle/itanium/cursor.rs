//! The characters of a mangled name.

pub struct Cursor<'n>(&'n str);

impl<'n> Cursor<'n> {
    pub fn new(text: &'n str) -> Self {
        Self(text)
    }

    pub fn rest(&self) -> &'n str {
        self.0
    }

    pub fn bytes(&self) -> &'n [u8] {
        self.0.as_bytes()
    }

    /// Passes over `start`, and tells whether it was next.
    pub fn eat(&mut self, start: &str) -> bool {
        self.0.strip_prefix(start).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, start: &str) -> Option<()> {
        self.eat(start).then_some(())
    }

    /// The meaning of the first code of `table` that is next.
    pub fn eat_one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|(_, meaning)| *meaning)
    }

    pub fn take(&mut self, length: usize) -> Option<&'n str> {
        let (taken, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(taken)
    }

    pub fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'n str {
        let (taken, rest) = self.0.split_at(self.0.find(|letter| !holds(letter)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    /// There may be none.
    pub fn digits(&mut self) -> &'n str {
        self.take_while(|letter| letter.is_ascii_digit())
    }

    pub fn signed_number(&mut self) -> Option<String> {
        let sign = if self.eat("n") { "-" } else { "" };
        Some(self.digits()).filter(|digits| !digits.is_empty()).map(|digits| format!("{sign}{digits}"))
    }

    /// A position that is written as `_`, `0_`, `1_` and so on.
    pub fn position(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|letter| letter.is_digit(radix) && !letter.is_ascii_lowercase());
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { usize::from_str_radix(digits, radix).ok()?.checked_add(1) }
    }

    /// A length, and so many bytes.
    pub fn identifier(&mut self) -> Option<&'n str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        self.take(length)
    }

    /// `const`, `volatile` and `restrict`, each after a space.
    pub fn qualifiers(&mut self) -> String {
        let present = [("r", " restrict"), ("V", " volatile"), ("K", " const")].map(|it| self.eat_one_of(&[it]));
        present.into_iter().rev().flatten().collect()
    }

    /// What tells apart the local entities of one name. It is not shown.
    pub fn skip_discriminator(&mut self) {
        let mut after = Self(self.0);
        let is_there = match self.bytes() {
            [b'_', b'_', ..] => after.eat("__") && !after.digits().is_empty() && after.eat("_"),
            [b'_', b'0'..=b'9', ..] => after.take(2).is_some(),
            _ => false,
        };
        if is_there {
            *self = after;
        }
    }
}
