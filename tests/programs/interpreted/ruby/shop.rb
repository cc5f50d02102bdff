# shop.rb [SECONDS]: 70% of its CPU time is in Shop#price, and 30% in zlib below Shop#pack.
# In these scripts, a comment such as `@loop` names a line for the tests.
require "zlib"

# A recording's split can be off by a part of one turn, so a slow CPU needs smaller turns.
SHRINKAGE = Integer(ENV.fetch("SHOP_SHRINKAGE", 1))
STEPS = 600_000 / SHRINKAGE
# Slow to deflate, and small beside that.
GOODS = Random.new(1).bytes(30_000 / SHRINKAGE).bytes.map { |byte| byte % 4 }.pack("C*")

class Shop
  attr_accessor :pricing, :packing

  def initialize
    @pricing = @packing = 0.0
  end

  def price
    step = 0
    step += 1 while step < STEPS # @loop
    step
  end

  def pack
    Zlib::Deflate.deflate(GOODS) # @library
  end
end

def cpu_seconds
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

# Does whichever is behind its share, so the split holds over any stretch of time.
def serve(shop)
  start = cpu_seconds
  if 3 * shop.pricing <= 7 * shop.packing
    shop.price # @price
    shop.pricing += cpu_seconds - start
  else
    shop.pack # @pack
    shop.packing += cpu_seconds - start
  end
end

def run(shop, seconds)
  serve(shop) while shop.pricing + shop.packing < seconds # @serve
end

if $PROGRAM_NAME == __FILE__
  $stdout.sync = true
  shop = Shop.new
  run(shop, 0.15)
  puts "ready #{defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled? ? "jit" : "plain"}"
  run(shop, ARGV.empty? ? Float::INFINITY : Float(ARGV[0])) # @run
  puts "packing #{shop.packing / (shop.pricing + shop.packing)}"
end
