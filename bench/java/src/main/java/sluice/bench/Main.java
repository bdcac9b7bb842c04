package sluice.bench;

import java.io.File;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.Locale;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;

/**
 * Runs every case on one thread and on two, and prints the results as "go test -bench -cpu 1,2"
 * would. As there, ns/op is the elapsed time divided by the calls of all threads.
 */
public final class Main {
  public static void main(String[] args) throws Exception {
    PrintStream results = System.out;
    System.setOut(new PrintStream(OutputStream.nullOutputStream())); // JMH's progress and Sentinel's banner
    Path logs = Files.createTempDirectory("sentinel-bench");
    try {
      for (int threads = 1; threads <= 2; threads++) {
        new Runner(options(threads, logs)).run().forEach(run -> print(results, run));
      }
    } finally {
      try (var files = Files.walk(logs)) {
        files.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
      }
    }
  }

  private static Options options(int threads, Path logs) {
    return new OptionsBuilder()
        .mode(Mode.Throughput).threads(threads).forks(1)
        .warmupIterations(4).warmupTime(TimeValue.seconds(1))
        .measurementIterations(5).measurementTime(TimeValue.seconds(1))
        .jvmArgsAppend("-Dcsp.sentinel.log.dir=" + logs, "-Duser.home=" + logs)
        .shouldFailOnError(true)
        .build();
  }

  private static void print(PrintStream results, RunResult run) {
    int threads = run.getParams().getThreads();
    String name = "Benchmark" + run.getParams().getParam("name") + "/java-sentinel" + (threads > 1 ? "-" + threads : "");
    var perSecond = run.getPrimaryResult().getStatistics();
    results.printf(Locale.ROOT, "%-50s %10d %8.1f ns/op %8.1f best-ns/op %8.1f worst-ns/op%n", name,
        run.getBenchmarkResults().iterator().next().getMetadata().getMeasurementOps(),
        1e9 / perSecond.getMean(), 1e9 / perSecond.getMax(), 1e9 / perSecond.getMin());
  }
}
