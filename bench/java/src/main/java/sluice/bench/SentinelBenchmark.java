package sluice.bench;

import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.RuleConstant;
import com.alibaba.csp.sentinel.slots.block.degrade.DegradeRule;
import com.alibaba.csp.sentinel.slots.block.degrade.DegradeRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRuleManager;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/** One guarded call, entry and exit. Each case has its own JVM, with its rules alone. */
@State(Scope.Benchmark)
public class SentinelBenchmark {
  private static final String RESOURCE = "createOrder";
  private static final double PLENTY = 1e9;
  private static final Object[] NO_ARGS = {};

  @Param({"Rate/pass", "Rate/refuse", "RateAndBreaker/pass", "HotParameter/1024-keys"})
  public String name;

  private String[] keys; // null unless calls have an argument
  private boolean want = true;

  @Setup
  public void loadRules() {
    switch (name) {
      case "Rate/pass" -> limitRate(PLENTY);
      case "Rate/refuse" -> {
        limitRate(10);
        want = false;
      }
      case "RateAndBreaker/pass" -> {
        limitRate(PLENTY);
        DegradeRuleManager.loadRules(List.of(new DegradeRule(RESOURCE)
            .setGrade(RuleConstant.DEGRADE_GRADE_EXCEPTION_RATIO).setCount(0.5).setTimeWindow(1)));
        require(DegradeRuleManager.hasConfig(RESOURCE), "the breaker rule was not accepted");
      }
      case "HotParameter/1024-keys" -> {
        keys = IntStream.range(0, 1024).mapToObj(i -> "user-" + i).toArray(String[]::new);
        ParamFlowRuleManager.loadRules(List.of(new ParamFlowRule(RESOURCE).setParamIdx(0).setCount(PLENTY)));
        require(ParamFlowRuleManager.hasRules(RESOURCE), "the hot-parameter rule was not accepted");
      }
      default -> throw new IllegalArgumentException(name);
    }
  }

  private static void limitRate(double count) {
    FlowRuleManager.loadRules(List.of(new FlowRule(RESOURCE).setCount(count)));
    require(FlowRuleManager.hasConfig(RESOURCE), "the flow rule was not accepted");
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }

  /** One thread's calls. The run fails if many of their verdicts are not the one expected. */
  @State(Scope.Thread)
  public static class Caller {
    final int start = ThreadLocalRandom.current().nextInt(1 << 30);
    long calls;
    long wrong;

    @TearDown(Level.Iteration)
    public void check() {
      require(wrong <= 100 + calls / 10, wrong + " of " + calls + " verdicts were wrong");
    }
  }

  @Benchmark
  public boolean call(Caller caller) {
    int i = caller.start + (int) caller.calls++;
    Object[] args = keys == null ? NO_ARGS : new Object[] {keys[i & (keys.length - 1)]};
    boolean passed = true;
    try {
      SphU.entry(RESOURCE, EntryType.OUT, 1, args).exit(1, args);
    } catch (BlockException refused) {
      passed = false;
    }
    if (passed != want) {
      caller.wrong++;
    }
    return passed;
  }
}
