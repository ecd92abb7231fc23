//! Stability attributes: how far a script may rely on each part of a provider.

use std::fmt;

pub(crate) const LEVELS: [&str; 8] =
    ["Internal", "Private", "Obsolete", "External", "Unstable", "Evolving", "Stable", "Standard"];
pub(crate) const CLASSES: [&str; 6] = ["Unknown", "CPU", "Platform", "Group", "ISA", "Common"];
pub(crate) const PARTS: [&str; 5] = ["provider", "module", "function", "name", "args"];

/// The stability of a provider's five parts. It displays as `provider=Evolving/Evolving/ISA module=…`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attributes(
    /// Name level, data level and class of each of `PARTS`.
    pub(crate) [[u8; 3]; 5],
);

impl Default for Attributes {
    fn default() -> Self {
        Self([[1, 1, 0]; 5])
    }
}

impl Attributes {
    /// Reads the last field of a stability symbol. As with Apple's linker, a field of another length means defaults.
    pub(crate) fn from_field(field: &str) -> Result<Self, &'static str> {
        let mut attributes = Self::default();
        if field.len() != 29 {
            return Ok(attributes);
        }
        for (value, pair) in attributes.0.as_flattened_mut().iter_mut().zip(field.as_bytes().chunks(2)) {
            match pair {
                [digit @ b'0'..=b'9'] | [digit @ b'0'..=b'9', b'_'] => *value = digit - b'0',
                _ => return Err("the attributes are not digits joined by `_`"),
            }
        }
        let classes_known = attributes.0.iter().all(|triple| usize::from(triple[2]) < CLASSES.len());
        if attributes.levels_known() && classes_known {
            Ok(attributes)
        } else {
            Err("a level is above 7 or a class above 5")
        }
    }

    pub(crate) fn to_field(self) -> String {
        self.0.as_flattened().iter().map(u8::to_string).collect::<Vec<_>>().join("_")
    }

    pub(crate) fn levels_known(&self) -> bool {
        self.0.iter().all(|triple| usize::from(triple[0].max(triple[1])) < LEVELS.len())
    }
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |names: &[&'static str], value: u8| names.get(usize::from(value)).copied().unwrap_or("?");
        for (index, (part, [name, data, class])) in PARTS.iter().zip(self.0).enumerate() {
            let gap = if index == 0 { "" } else { " " };
            write!(f, "{gap}{part}={}/{}/{}", word(&LEVELS, name), word(&LEVELS, data), word(&CLASSES, class))?;
        }
        Ok(())
    }
}
