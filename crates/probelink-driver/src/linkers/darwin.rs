//! What ld64 and the linkers that follow it have in common: most flags, and the way to ask for evidence.

use std::ffi::{OsStr, OsString};

use crate::command::darwin::{CommandLine, FlagList};
use crate::linkers::interface::MachORun;
use crate::output::scratch::{CACHE, DEPENDENCY_FILE, MAP, Scratch};
use crate::run::backend::LinkerCommand;

/// The flags with operands, beyond those that name a library, a framework or an oldest version.
pub(super) const FLAGS: &[FlagList] = &[
    FlagList { operands: 4, names: "-rename_section" },
    FlagList { operands: 3, names: "-platform_version -sectalign -sectcreate -sectorder -segcreate -segprot" },
    FlagList {
        operands: 2,
        names: "-add_empty_section -alias -move_to_ro_segment -move_to_rw_segment -rename_segment -section_order \
            -sectobjectsymbols -seg_page_size -segaddr",
    },
    FlagList {
        operands: 1,
        names: "-A -F -L -O -U -Y -add_ast_path -alias_list -allowable_client -arch -bitcode_process_mode \
            -bitcode_symbol_map -bundle_loader -cache_path_lto -client_name -commons -compatibility_version \
            -current_version -dependency_info -dirty_data_list -dot -dtrace -dyld_env -dylib_compatibility_version \
            -dylib_current_version -dylib_file -dylib_install_name -dylinker_install_name -e -exported_symbol \
            -exported_symbols_list -exported_symbols_order -filelist -final_output -force_symbols_not_weak_list \
            -force_symbols_weak_list -headerpad -image_base -init -install_name -interposable_list -l -lto_library -map \
            -max_default_common_align -max_relative_cache_size_lto -mcpu -mllvm -multiply_defined \
            -multiply_defined_unused -non_global_symbols_no_strip_list -non_global_symbols_strip_list -o \
            -objc_abi_version -object_path_lto -order_file -oso_prefix -pagezero_size -prune_after_lto \
            -prune_interval_lto -read_only_relocs -reexported_symbols_list -rpath -sdk_version -sect_diff_relocs \
            -seg1addr -seg_addr_table_filename -segalign -segment_order -segs_read_only_addr -segs_read_write_addr \
            -stack_addr -stack_size -sub_library -sub_umbrella -syslibroot -u -umbrella -unaligned_pointers -undefined \
            -unexported_symbol -unexported_symbols_list -weak_reference_mismatches -why_live",
    },
];

/// The link, with its image and its evidence in `scratch`.
pub(super) fn command(line: &CommandLine, run: MachORun, scratch: &Scratch) -> LinkerCommand {
    let mut arguments = line.words.clone();
    let mut add = |flag: &str, operand: OsString| arguments.extend([flag.into(), operand]);
    add("-map", scratch.path(MAP).into());
    add("-dependency_info", scratch.path(DEPENDENCY_FILE).into());
    if !scratch.is_in_place() && !line.has("-final_output") {
        // A dylib's default install name is the path of the output.
        add("-final_output", line.invocation.output.clone().into());
    }
    if let Some(path) = run.lto_objects {
        add("-object_path_lto", path.into());
    }
    // If the link has to be repeated, ThinLTO then compiles nothing.
    if run.has_lto && !line.has("-cache_path_lto") {
        add("-cache_path_lto", scratch.path(CACHE).into());
    }
    add("-o", scratch.linker_output().into());
    arguments.extend(run.signing_flags.iter().map(OsString::from));
    if run.keeps_functions_apart {
        arguments.push("-no_deduplicate".into());
    }
    arguments.extend(run.generated_object.map(OsString::from));
    LinkerCommand::new(arguments, line.invocation.response_files)
}

pub(super) fn install_name(line: &CommandLine) -> Option<&OsStr> {
    line.value("-install_name").or(line.value("-dylib_install_name"))
}
