// Known loops and many paths, between two SIGCONTs for stepper.c. -DREBUILT makes its next release, in which the code
// and the lines of `classify` have moved, and one of its paths divides.
#include <signal.h>
#include <stdio.h>

#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define APART __attribute__((noinline))

volatile unsigned rounds = 240, turns = 7, divisor = 3, seen[8];

APART unsigned count_up(unsigned value) {
    unsigned left = turns;
#pragma GCC unroll 1
    do {
        value = value * 1000003 + 1; // once a turn
        KEEP(value);
    } while (--left);
    return value;
}

static inline unsigned mix(unsigned value) {
    if (value & 16) {
        seen[0] ^= value;
        value ^= value >> 7;
    }
    return value;
}

APART unsigned classify(unsigned value) {
#ifdef REBUILT
    __asm__ volatile(".nops 37");
#line 100
#endif
    if (value & 1) {
        seen[1] += value;
        value += 5;
    }
    KEEP(value);
    switch (value >> 8 & 7) {
    case 0:
        seen[2] = value << 3;
        break;
    case 1:
        seen[3] |= value;
        break;
    case 2:
        seen[4] -= value;
#ifdef REBUILT
        seen[4] /= divisor;
#endif
        break;
    case 3:
        seen[5] &= ~value;
        break;
    case 4:
        seen[6] = seen[1] * value;
        break;
    default:
        value = mix(value);
    }
    KEEP(value);
    for (unsigned left = value >> 12 & 3; left; left--) seen[7] += left;
    return mix(value >> 3);
}

int main(void) {
    unsigned value = 1, sum = 0;
    raise(SIGCONT);
    for (unsigned round = rounds; round; round--) {
        value = count_up(value);
        sum += classify(value >> 9);
    }
    raise(SIGCONT);
    printf("sum %u\n", sum);
}
