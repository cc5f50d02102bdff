# The tables of a Go 1.20 program with two functions, the first of which has an inlined call.
        .text
        .globl _start
_start:
text:   .fill 64, 1, 0x90

        .section .gopclntab, "a"
        .balign 8
header: .long 0xfffffff1
        .byte 0, 0, 1, 8
        .quad 2, 1, 0, names - header, units - header, files - header, values - header, functions - header
names:  .asciz "main.outer"
inner:  .asciz "main.inner"
mcall:  .asciz "runtime.mcall"
units:  .long 0
files:  .asciz "app.go"

# Pairs of a zigzag change in value, from -1, and a length of code.
values: .byte 0
deltas: .byte 2, 4, 16, 24, 15, 4, 0
file:   .byte 2, 32, 0
lines:  .byte 22, 8, 7, 16, 10, 8, 0
inline: .byte 0, 8, 2, 16, 1, 8, 0

        .macro function entry, name, flags
        .long \entry, \name - names, 0, 0, deltas - values, file - values, lines - values, 3, 0, 9
        .byte 0, \flags, 0, 4
        .long 0, 0, inline - values
        .long -1, -1, -1, 0
        .endm

        .balign 4
functions:
        .long 0, first - functions, 32, second - functions, 64
first:  function 0, names, 0
second: function 32, mcall, 2
tree:   .long 0, inner - names, 2, 5

        .section .go.module, "aw"
        .balign 8
        .quad header, names
        .fill 18, 8, 0
        .quad text, text + 64, text
        .fill 17, 8, 0
        .quad tree
