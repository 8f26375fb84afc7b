/// It is faster than the system's at the many small strings of a list, and gives memory back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    karmada_gateway::run()
}
