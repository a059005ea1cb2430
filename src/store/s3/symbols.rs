//! Limits the binary's exports to Node-API's entry point.
//!
//! crc-fast, which object_store needs, exports a C API that no cargo feature disables. ELF
//! symbols share one namespace in a process, and marking them hidden here works with any linker.

#![allow(unsafe_code, reason = "assembler directives that emit no code")]

std::arch::global_asm!(
    ".irp name, checksum, checksum_combine, checksum_combine_with_params, checksum_file, \
     checksum_file_with_params, checksum_with_params, clear_error, crc32_iscsi, crc32_iso_hdlc, \
     crc64_nvme, digest_combine, digest_finalize, digest_finalize_reset, digest_free, digest_get_amount, \
     digest_get_state, digest_new, digest_new_with_init_state, digest_new_with_params, digest_reset, \
     digest_update, error_message, get_calculator_target, get_custom_params, get_last_error, get_version",
    ".hidden crc_fast_\\name",
    ".endr",
);
