<?php
// Fibers take turns, and each names the thread after itself. The third spends its turn in the C library.
require __DIR__ . "/common.php";

function first()
{
    while (true) {
        name_thread("first");
        spin(0.02);
        Fiber::suspend();
    }
}

function second()
{
    while (true) {
        name_thread("second");
        spin(0.02);
        Fiber::suspend();
    }
}

function third()
{
    while (true) {
        name_thread("third");
        for ($until = cpu_seconds() + 0.01; cpu_seconds() < $until;);
        Fiber::suspend();
    }
}

$fibers = [new Fiber("first"), new Fiber("second"), new Fiber("third")];
foreach ($fibers as $fiber) {
    $fiber->start();
}
ready();
while (true) {
    foreach ($fibers as $fiber) {
        $fiber->resume();
    }
}
