<?php
// shop.php [SECONDS]: 70% of its CPU time is in Shop::price, and 30% in libcrypto below Shop::pack. Not every build
// has zlib. In these scripts, a comment such as `@loop` names a line for the tests.

class Shop
{
    public $pricing = 0.0;
    public $packing = 0.0;
    private $goods;
    private $steps;

    public function __construct()
    {
        // A recording's split can be off by a part of one turn, so a slow CPU needs smaller turns.
        $shrinkage = (int) (getenv("SHOP_SHRINKAGE") ?: 1);
        $this->goods = str_repeat("goods", intdiv(100000, $shrinkage));
        $this->steps = intdiv(600000, $shrinkage);
    }

    public function price()
    {
        for ($step = $total = 0, $steps = (int) $this->steps; $step < $steps; $step++) $total ^= $step; // @loop
        return $total;
    }

    public function pack()
    {
        return openssl_digest($this->goods, "ripemd160"); // @library
    }
}

function cpu_seconds()
{
    $used = getrusage();
    return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]
        + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1e6;
}

// Does whichever is behind its share, so the split holds over any stretch of time.
function serve($shop)
{
    $start = cpu_seconds();
    if (3 * $shop->pricing <= 7 * $shop->packing) {
        $shop->price(); // @price
        $shop->pricing += cpu_seconds() - $start;
    } else {
        $shop->pack(); // @pack
        $shop->packing += cpu_seconds() - $start;
    }
}

function run($shop, $seconds)
{
    while ($shop->pricing + $shop->packing < $seconds) {
        serve($shop); // @serve
    }
}

function mode()
{
    $status = function_exists("opcache_get_status") ? opcache_get_status() : false;
    if (!isset($status["scripts"][__FILE__])) return "plain";
    return empty($status["jit"]["on"]) ? "opcache" : "jit";
}

$shop = new Shop();
// As a page, it serves for a fixed time.
$seconds = PHP_SAPI == "cli" ? (float) ($argv[1] ?? INF) : 0.3;
run($shop, PHP_SAPI == "cli" ? 0.15 : 0);
echo "ready ", mode(), "\n";
run($shop, $seconds); // @run
echo "packing ", $shop->packing / ($shop->pricing + $shop->packing), "\n";
