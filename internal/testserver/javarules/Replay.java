import com.alibaba.cloud.sentinel.datasource.converter.JsonConverter;
import com.alibaba.csp.sentinel.*;
import com.alibaba.csp.sentinel.adapter.gateway.common.param.*;
import com.alibaba.csp.sentinel.adapter.gateway.common.rule.*;
import com.alibaba.csp.sentinel.context.ContextUtil;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.authority.*;
import com.alibaba.csp.sentinel.slots.block.degrade.*;
import com.alibaba.csp.sentinel.slots.block.flow.*;
import com.alibaba.csp.sentinel.slots.block.flow.param.*;
import com.alibaba.csp.sentinel.slots.system.*;
import com.alibaba.csp.sentinel.util.TimeUtil;
import com.fasterxml.jackson.databind.*;
import java.io.File;
import java.util.*;

/**
 * Reads a list of {kind, document, trace} from the file named first. It loads each
 * document as Spring Cloud Alibaba does, plays the trace's calls and requests, and
 * writes to the file named second one string for each: "." for a pass, "x" for a refusal.
 */
public class Replay {
    static final ObjectMapper JSON = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

    record Running(long until, int arrival, Entry entry, Object[] args) {}

    public static void main(String[] files) throws Exception {
        List<String> results = new ArrayList<>();
        for (JsonNode run : JSON.readTree(new File(files[0]))) {
            String kind = run.get("kind").asText();
            try {
                load(kind, run.get("document").asText());
            } catch (RuntimeException rejected) {
                // No rules are in force.
            }
            long start = TimeUtil.now;
            results.add(play(start, run.get("trace")));
            load(kind, "[]");
            TimeUtil.now = start + 3_600_000; // the counters forget this run
        }
        JSON.writeValue(new File(files[1]), results);
        System.exit(0);
    }

    static void load(String kind, String document) {
        switch (kind) {
            case "flow" -> FlowRuleManager.loadRules(read(document, FlowRule.class));
            case "degrade" -> DegradeRuleManager.loadRules(read(document, DegradeRule.class));
            case "param-flow" -> ParamFlowRuleManager.loadRules(read(document, ParamFlowRule.class));
            case "authority" -> AuthorityRuleManager.loadRules(read(document, AuthorityRule.class));
            case "system" -> SystemRuleManager.loadRules(read(document, SystemRule.class));
            case "gw-flow" -> GatewayRuleManager.loadRules(new HashSet<>(read(document, GatewayFlowRule.class)));
            default -> throw new Error("no such kind: " + kind);
        }
    }

    static <R> List<R> read(String document, Class<R> type) {
        return new ArrayList<>(new JsonConverter<>(JSON, type).convert(document).stream().map(type::cast).toList());
    }

    static String play(long start, JsonNode trace) throws Exception {
        var running = new PriorityQueue<>(Comparator.comparingLong(Running::until).thenComparingInt(Running::arrival));
        var verdicts = new StringBuilder();
        for (JsonNode line : trace) {
            long now = start + line.get("t").asLong();
            exitUntil(now, running);
            TimeUtil.now = now;
            String resource = line.path(line.has("request") ? "request" : "call").asText();
            Object[] args = line.has("request")
                ? REQUESTS.parseParameterFor(resource, line, rule -> rule.getResourceMode() == 0)
                : line.has("args") ? JSON.treeToValue(line.get("args"), Object[].class) : new Object[0];
            ContextUtil.enter("trace", line.path("origin").asText());
            try {
                Entry entry = SphU.asyncEntry(resource, EntryType.IN, 1, args);
                if (line.path("error").asBoolean()) {
                    entry.setError(new RuntimeException());
                }
                running.add(new Running(now + line.path("rt").asLong(), verdicts.length(), entry, args));
                verdicts.append('.');
            } catch (BlockException refused) {
                verdicts.append('x');
            } finally {
                ContextUtil.exit();
            }
        }
        exitUntil(Long.MAX_VALUE, running);
        return verdicts.toString();
    }

    static void exitUntil(long time, Queue<Running> running) {
        while (!running.isEmpty() && running.peek().until() <= time) {
            Running call = running.remove();
            TimeUtil.now = call.until();
            call.entry().exit(1, call.args());
        }
    }

    static final GatewayParamParser<JsonNode> REQUESTS = new GatewayParamParser<>(new RequestItemParser<JsonNode>() {
        public String getPath(JsonNode line) { return line.get("request").asText(); }
        public String getRemoteAddress(JsonNode line) { return line.path("ip").asText(); }
        public String getHost(JsonNode line) { return getHeader(line, "Host"); }
        public String getHeader(JsonNode line, String name) { return line.path("headers").path(name).textValue(); }
        public String getUrlParam(JsonNode line, String name) { return null; }
        public String getCookieValue(JsonNode line, String name) { return null; }
    });
}
