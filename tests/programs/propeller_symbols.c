// The two functions of the program behind the propeller recordings, with their sizes and distance, and no real code.
__asm__(".text\n"
        ".type compute_flag, @function\n"
        "compute_flag: .skip 0x50, 0x90\n"
        ".size compute_flag, 0x36\n"
        ".type main, @function\n"
        "main: .skip 0x162, 0x90\n"
        ".size main, 0x162\n");
