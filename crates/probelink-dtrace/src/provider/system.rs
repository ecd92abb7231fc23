//! Typedefs that a provider file need not declare, since dtrace on a Mac finds them in the kernel's type data.

/// A typedef of the system.
pub(super) struct SystemType {
    /// What it is on macOS.
    pub on_apple: &'static str,
    /// A type that holds it on Linux.
    pub on_elf: &'static str,
    /// The header of macOS that declares it.
    pub header: &'static str,
}

const POSIX: &str = "sys/types.h";
const MACH: &str = "mach/mach_types.h";

const TYPES: [(&str, &str, &str, &str); 17] = [
    ("key_t blksize_t", "int", "int", POSIX),
    ("uid_t gid_t useconds_t u_int u_int32_t", "unsigned", "unsigned", POSIX),
    ("mode_t nlink_t", "unsigned short", "unsigned", POSIX),
    ("u_short u_int16_t in_port_t", "unsigned short", "unsigned short", POSIX),
    ("u_char u_int8_t", "unsigned char", "unsigned char", POSIX),
    ("in_addr_t", "unsigned", "unsigned", POSIX),
    ("off_t blkcnt_t quad_t", "long long", "long long", POSIX),
    ("dev_t", "int", "unsigned long long", POSIX),
    ("ino_t ino64_t u_int64_t u_quad_t", "unsigned long long", "unsigned long long", POSIX),
    ("time_t", "long", "long", POSIX),
    ("clock_t u_long", "unsigned long", "unsigned long", POSIX),
    ("caddr_t", "char *", "char *", POSIX),
    ("socklen_t", "unsigned", "unsigned", "sys/socket.h"),
    ("mach_port_t mach_port_name_t mach_msg_size_t natural_t", "unsigned", "unsigned", MACH),
    ("kern_return_t boolean_t integer_t mach_msg_id_t vm_prot_t cpu_type_t cpu_subtype_t", "int", "int", MACH),
    ("vm_offset_t vm_address_t vm_size_t", "unsigned long", "unsigned long", MACH),
    ("mach_vm_offset_t mach_vm_address_t mach_vm_size_t", "unsigned long long", "unsigned long long", MACH),
];

pub(super) fn find(name: &str) -> Option<SystemType> {
    let &(_, on_apple, on_elf, header) =
        TYPES.iter().find(|(names, ..)| names.split(' ').any(|known| known == name))?;
    Some(SystemType { on_apple, on_elf, header })
}
