import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Restricts topics as a managed service does: records of at most 8 MiB, no say in segments, no eager compaction, and no
 * direct change from the policy "delete" to "compact,delete".
 */
public class ManagedService implements CreateTopicPolicy, AlterConfigPolicy {
    private static final String POLICY = "cleanup.policy";
    private static final Map<String, String> POLICIES = new ConcurrentHashMap<>();

    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.topic(), request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        String topic = request.resource().name();
        if ("compact,delete".equals(request.configs().get(POLICY)) && "delete".equals(POLICIES.get(topic))) {
            throw new PolicyViolationException("change to compact first");
        }
        check(topic, request.configs());
    }

    private static void check(String topic, Map<String, String> settings) {
        if (topic.startsWith("__")) {
            return;
        }
        settings.forEach((name, value) -> {
            boolean isTime = name.equals("max.compaction.lag.ms") || name.equals("delete.retention.ms");
            if (isTime && Long.parseLong(value) < 6 * 3_600_000) {
                throw new PolicyViolationException("at least six hours");
            }
            if (name.startsWith("segment.") || name.equals("max.message.bytes") && Long.parseLong(value) > 8 << 20) {
                throw new PolicyViolationException("not on this plan");
            }
        });
        if (settings.containsKey(POLICY) && !topic.endsWith(".probe")) { // A probe is only validated.
            POLICIES.put(topic, settings.get(POLICY));
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
