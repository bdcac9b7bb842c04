import com.alibaba.csp.sentinel.Entry;
import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.cluster.ClusterStateManager;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientAssignConfig;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientConfig;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientConfigManager;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.flow.ClusterFlowConfig;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowClusterConfig;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRuleManager;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.Executors;

/** A service that Java Sentinel guards. Arguments: its port, then the token server's. */
public class Service {
  public static void main(String[] args) throws IOException {
    FlowRuleManager.loadRules(List.of(new FlowRule("flow").setCount(0).setClusterMode(true)
        .setClusterConfig(new ClusterFlowConfig().setFlowId(1L))));
    ParamFlowRuleManager.loadRules(List.of(new ParamFlowRule("hot").setParamIdx(0).setClusterMode(true)
        .setClusterConfig(new ParamFlowClusterConfig().setFlowId(1L))));

    // The usual timeout of 20 ms is too short for a machine that is running other tests.
    ClusterClientConfigManager.applyNewConfig(new ClusterClientConfig().setRequestTimeout(500));
    ClusterClientConfigManager.applyNewAssignConfig(new ClusterClientAssignConfig("127.0.0.1", Integer.parseInt(args[1])));
    ClusterStateManager.applyState(ClusterStateManager.CLUSTER_CLIENT);

    var http = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0])), 0);
    http.createContext("/flow", exchange -> call(exchange, "flow", 1));
    http.createContext("/hot/", exchange -> {
      String[] path = exchange.getRequestURI().getPath().split("/", 5);
      call(exchange, "hot", Integer.parseInt(path[2]), valueOf(path[3], path[4]));
    });
    http.setExecutor(Executors.newCachedThreadPool());
    http.start();
  }

  static void call(HttpExchange exchange, String resource, int count, Object... args) throws IOException {
    int status = 200;
    try (Entry entry = SphU.entry(resource, EntryType.IN, count, args)) {
      // The work would go here.
    } catch (BlockException refused) {
      status = 429;
    }
    exchange.sendResponseHeaders(status, -1);
    exchange.close();
  }

  static Object valueOf(String type, String text) {
    return switch (type) {
      case "byte" -> Byte.valueOf(text);
      case "short" -> Short.valueOf(text);
      case "int" -> Integer.valueOf(text);
      case "long" -> Long.valueOf(text);
      case "float" -> Float.valueOf(text);
      case "double" -> Double.valueOf(text);
      case "boolean" -> Boolean.valueOf(text);
      case "list" -> List.of(text.split(","));
      default -> text;
    };
  }
}
