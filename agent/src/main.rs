fn main() -> std::process::ExitCode {
    hotspur::main()
}
