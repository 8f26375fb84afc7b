fn main() {
    // These files are embedded, and cargo would not notice a new one.
    println!("cargo::rerun-if-changed=console");
    println!("cargo::rerun-if-changed=migrations");
}
