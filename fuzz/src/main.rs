//! One target under libFuzzer, chosen by `HEDDLE_FUZZ_TARGET`. `scripts/fuzz` builds and runs it.

#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(init: heddle_fuzz::chosen().write_seeds(), |input: &[u8]| {
    (heddle_fuzz::chosen().run)(input);
});

#[cfg(not(fuzzing))]
fn main() -> std::process::ExitCode {
    eprintln!("this program needs instrumenting; run scripts/fuzz");
    std::process::ExitCode::FAILURE
}
