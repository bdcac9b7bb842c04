import com.alibaba.nacos.NacosServerBasicApplication;
import com.alibaba.nacos.NacosServerWebApplication;
import com.alibaba.nacos.console.NacosConsole;
import com.alibaba.nacos.core.listener.startup.NacosStartUp;
import com.alibaba.nacos.core.listener.startup.NacosStartUpManager;
import com.alibaba.nacos.sys.env.DeploymentType;
import com.alibaba.nacos.sys.env.EnvUtil;
import io.grpc.ServerBuilder;
import io.grpc.ServerProvider;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetSocketAddress;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.builder.SpringApplicationBuilder;

/** Starts Nacos from its library jars, which come without a main class. */
public class Launcher {
    public static void main(String[] args) {
        EnvUtil.setDeploymentType(DeploymentType.getType(System.getProperty("nacos.deployment.type")));
        var core = phase(NacosStartUp.CORE_START_UP_PHASE, NacosServerBasicApplication.class)
                .web(WebApplicationType.NONE).run(args);
        phase(NacosStartUp.WEB_START_UP_PHASE, NacosServerWebApplication.class).parent(core).run(args);
        if (EnvUtil.getDeploymentType() == DeploymentType.MERGED) {
            phase(NacosStartUp.CONSOLE_START_UP_PHASE, NacosConsole.class).parent(core).run(args);
        }
    }

    private static SpringApplicationBuilder phase(String name, Class<?> application) {
        NacosStartUpManager.start(name);
        return new SpringApplicationBuilder(application);
    }

    /** Keeps the Raft port, which has no setting for its address, on loopback. */
    public static class Loopback extends ServerProvider {
        @Override
        protected boolean isAvailable() {
            return true;
        }

        @Override
        protected int priority() {
            return 10;
        }

        @Override
        protected ServerBuilder<?> builderForPort(int port) {
            return NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", port));
        }
    }
}
