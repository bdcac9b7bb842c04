import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterParamFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.server.SentinelDefaultTokenServer;
import com.alibaba.csp.sentinel.cluster.server.config.ClusterServerConfigManager;
import com.alibaba.csp.sentinel.cluster.server.config.ServerFlowConfig;
import com.alibaba.csp.sentinel.cluster.server.config.ServerTransportConfig;
import com.alibaba.csp.sentinel.slots.block.ClusterRuleConstant;
import com.alibaba.csp.sentinel.slots.block.flow.ClusterFlowConfig;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowClusterConfig;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.Set;

/** Java Sentinel's token server. Arguments: its port, then the limits of flow IDs 1, 2 and so on. */
public class TokenServer {
  public static void main(String[] args) throws Exception {
    var flow = new ArrayList<FlowRule>();
    var hot = new ArrayList<ParamFlowRule>();
    for (int id = 1; id < args.length; id++) {
      double count = Double.parseDouble(args[id]);
      flow.add(new FlowRule("flow" + id).setCount(count).setClusterMode(true).setClusterConfig(
          new ClusterFlowConfig().setFlowId((long) id).setThresholdType(ClusterRuleConstant.FLOW_THRESHOLD_GLOBAL)));
      hot.add(new ParamFlowRule("hot" + id).setParamIdx(0).setCount(count).setClusterMode(true).setClusterConfig(
          new ParamFlowClusterConfig().setFlowId((long) id).setThresholdType(ClusterRuleConstant.FLOW_THRESHOLD_GLOBAL)));
    }

    var server = new SentinelDefaultTokenServer();
    String namespace = System.getProperty("project.name");
    ClusterServerConfigManager.loadServerNamespaceSet(Set.of(namespace));
    ClusterServerConfigManager.loadGlobalFlowConfig(new ServerFlowConfig().setMaxAllowedQps(1e12));
    ClusterServerConfigManager.loadGlobalTransportConfig(new ServerTransportConfig().setPort(Integer.parseInt(args[0])));
    ClusterFlowRuleManager.loadRules(namespace, flow);
    ClusterParamFlowRuleManager.loadRules(namespace, hot);
    keepToLoopback();
    server.start();
  }

  /** The server has no setting for its address, so this makes "any address" mean loopback in this JVM. */
  static void keepToLoopback() throws ReflectiveOperationException {
    Field impl = InetAddress.class.getDeclaredField("impl");
    impl.setAccessible(true);
    Field any = impl.get(null).getClass().getDeclaredField("anyLocalAddress");
    any.setAccessible(true);
    any.set(impl.get(null), InetAddress.getLoopbackAddress());
  }
}
