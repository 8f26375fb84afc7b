fn main() {
    // sqlx embeds these files, and cargo would not notice a new one.
    println!("cargo::rerun-if-changed=migrations");
}
