import java.lang.management.ManagementFactory;

/** Burns the seconds given, and says when it has warmed up. */
public class Spin {
    static long spinInJava(long seed) {
        for (int step = 0; step < 100_000; step++) seed = seed * 31 + (seed >>> 7) + step;
        return seed;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        var clock = ManagementFactory.getThreadMXBean();
        for (int turn = 0; clock.getCurrentThreadCpuTime() < Double.parseDouble(arguments[0]) * 1e9; turn++) {
            sum += spinInJava(turn);
            if (turn == 6000) System.out.println("warm");
        }
        System.out.println(sum);
    }
}
