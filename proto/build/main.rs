//! Compiles the .proto files in pure Rust, so that building needs no protoc.

mod attributes;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const SOURCES: &str = "karmada/gateway/v1";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCES}");
    let mut files = fs::read_dir(SOURCES)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>, std::io::Error>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler
        .include_source_info(true)
        .include_imports(true)
        .open_files(files)?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out_dir.join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;

    let mut descriptors = compiler.file_descriptor_set();
    let mut config = prost_build::Config::new();
    config
        .btree_map(["."])
        .extern_path(".karmada.gateway.v1.Json", "crate::Json")
        .extern_path(".google.protobuf.Timestamp", "crate::Timestamp")
        .extern_path(".google.protobuf.Duration", "crate::Duration")
        .compile_well_known_types();
    attributes::add(&mut config, &mut descriptors.file);
    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .compile_fds_with_config(descriptors, config)?;
    Ok(())
}
