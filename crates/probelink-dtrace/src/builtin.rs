//! The names that D knows without a declaration.

use crate::ctype::DataModel;

/// Each built-in typedef with what it stands for on ILP32 and on LP64.
const TYPEDEFS: [(&str, &str, &str); 21] = [
    ("int8_t", "char", "char"),
    ("int16_t", "short", "short"),
    ("int32_t", "int", "int"),
    ("int64_t", "long long", "long"),
    ("uint8_t", "unsigned char", "unsigned char"),
    ("uint16_t", "unsigned short", "unsigned short"),
    ("uint32_t", "unsigned", "unsigned"),
    ("uint64_t", "unsigned long long", "unsigned long"),
    ("intptr_t", "int", "long"),
    ("uintptr_t", "unsigned", "unsigned long"),
    ("ptrdiff_t", "int", "long"),
    ("size_t", "unsigned", "unsigned long"),
    ("ssize_t", "int", "long"),
    ("uchar_t", "unsigned char", "unsigned char"),
    ("ushort_t", "unsigned short", "unsigned short"),
    ("uint_t", "unsigned", "unsigned"),
    ("ulong_t", "unsigned long", "unsigned long"),
    ("u_longlong_t", "unsigned long long", "unsigned long long"),
    ("id_t", "long", "long"),
    ("pid_t", "long", "int"),
    ("string", "char *", "char *"),
];

const KEYWORDS: &str = "auto break case char const continue default do double else enum extern float for goto if int \
    long register return short signed sizeof static struct switch typedef union unsigned void volatile while _Bool \
    inline restrict counter import offsetof probe provider self string stringof this translator userland xlate";

const GLOBALS: &str = "alloca arg0 arg1 arg2 arg3 arg4 arg5 arg6 arg7 arg8 arg9 args avg basename bcopy breakpoint \
    caller chill cleanpath clear commit copyin copyinstr copyinto copyout copyoutstr count cpu curthread denormalize \
    dirname discard epid errno execname exit freopen ftruncate func gid htonl htonll htons id index inet_ntoa \
    inet_ntoa6 inet_ntop ipl jstack json llquantize lltostr lquantize machtimestamp max min mod normalize ntohl ntohll \
    ntohs panic pid pidresume ppid print printa printf probefunc probemod probename probeprov progenyof quantize \
    raise rand rindex setopt speculate speculation stack stackdepth stddev stop strchr strjoin strlen strrchr strstr \
    strtok strtoll substr sum sym system tid timestamp tolower toupper trace tracemem trunc uaddr ucaller ufunc uid \
    umod uregs ustack ustackdepth usym vtimestamp walltimestamp zonename";

pub(crate) fn is_typedef(name: &str) -> bool {
    TYPEDEFS.iter().any(|entry| entry.0 == name)
}

/// What a built-in typedef stands for.
pub(crate) fn resolve(name: &str, model: DataModel) -> Option<&'static str> {
    let &(_, ilp32, lp64) = TYPEDEFS.iter().find(|entry| entry.0 == name)?;
    Some(if model == DataModel::Lp64 { lp64 } else { ilp32 })
}

/// A C type with the size and sign of a built-in typedef, on every ELF target.
pub(crate) fn in_c(name: &str) -> Option<&'static str> {
    match name {
        "int8_t" => Some("signed char"),
        "int64_t" | "uint64_t" => resolve(name, DataModel::Ilp32),
        _ => resolve(name, DataModel::Lp64),
    }
}

pub(crate) fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|word| word == name)
}

pub(crate) fn is_global(name: &str) -> bool {
    GLOBALS.split(' ').any(|word| word == name)
}
