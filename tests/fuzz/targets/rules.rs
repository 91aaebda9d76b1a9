#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| callboard_actors::fuzz::rules(input));
