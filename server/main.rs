fn main() -> std::process::ExitCode {
    karmada_gateway::run()
}
