//! The platform that a link is for, as its arguments spell it.

const LC_BUILD_VERSION: u32 = 0x32;
const COMMAND_SIZE: u32 = 24;

/// The names of `-platform_version`, in the order of their numbers from 1.
const NAMES: [&str; 12] = [
    "macos",
    "ios",
    "tvos",
    "watchos",
    "bridgeos",
    "mac-catalyst",
    "ios-simulator",
    "tvos-simulator",
    "watchos-simulator",
    "driverkit",
    "xros",
    "xros-simulator",
];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Platform {
    number: u32,
    /// The oldest version to run on: 16 bits of major, and 8 each of minor and patch.
    oldest: u32,
}

impl Platform {
    /// `name` may be a number.
    pub fn parse(name: &str, oldest: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace([' ', '_'], "-").replace("visionos", "xros");
        let name = if matches!(&*name, "macosx" | "osx") { "macos" } else { &name };
        let named = (1..).zip(NAMES).find(|&(_, known)| known == name).map(|(number, _)| number);
        let mut packed = 0;
        for (part, shift) in oldest.split('.').zip([16, 8, 0]) {
            packed |= u32::from(part.parse::<u16>().ok()?) << shift;
        }
        Some(Self { number: named.or(name.parse().ok())?, oldest: packed })
    }

    pub fn is_macos(self) -> bool {
        self.number == 1
    }

    pub fn load_command(self) -> Vec<u8> {
        let words = [LC_BUILD_VERSION, COMMAND_SIZE, self.number, self.oldest, self.oldest, 0];
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}
