fn main() -> std::process::ExitCode {
    clawcrew::cli::main()
}
