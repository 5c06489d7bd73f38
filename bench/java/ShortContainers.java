import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Keeps eight containers that run {@code true} under way through Hadoop's own clients, and prints how many end in a
 * second. Its arguments are the milliseconds to warm up for and to count for.
 */
public final class ShortContainers {
    private static final int AT_ONCE = 8;
    private static final long IDLE_PAUSE_MILLISECONDS = 3;

    private final AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
    private final NMClient nodes = NMClient.createNMClient();
    private final ExecutorService launchers = Executors.newFixedThreadPool(AT_ONCE);
    private final Deque<ContainerRequest> asked = new ArrayDeque<>();
    private final Deque<Future<?>> launches = new ArrayDeque<>();
    private final List<Container> running = new ArrayList<>();
    private long requestId;

    private ShortContainers(YarnConfiguration configuration) throws Exception {
        manager.init(configuration);
        manager.start();
        nodes.init(configuration);
        nodes.start();
        manager.registerApplicationMaster("127.0.0.1", -1, "");
    }

    public static void main(String[] arguments) {
        int status = 1;
        try {
            measure(Long.parseLong(arguments[0]), Long.parseLong(arguments[1]));
            status = 0;
        } catch (Exception error) {
            error.printStackTrace();
        }
        // Hadoop's clients leave threads behind.
        System.exit(status);
    }

    private static void measure(long warmUp, long window) throws Exception {
        YarnConfiguration configuration = new YarnConfiguration();
        YarnClient client = YarnClient.createYarnClient();
        client.init(configuration);
        client.start();
        ApplicationId application = submitUnmanaged(client);

        ShortContainers master = new ShortContainers(configuration);
        master.runFor(warmUp);
        long start = System.nanoTime();
        int ended = master.runFor(window);
        double rate = ended * 1e9 / (System.nanoTime() - start);
        client.killApplication(application);
        System.out.println(rate);
    }

    private static ApplicationId submitUnmanaged(YarnClient client) throws Exception {
        ApplicationSubmissionContext context = client.createApplication().getApplicationSubmissionContext();
        context.setUnmanagedAM(true);
        context.setAMContainerSpec(launch());
        ApplicationId application = client.submitApplication(context);
        while (client.getApplicationAttempts(application).stream()
                .noneMatch(each -> each.getYarnApplicationAttemptState() == YarnApplicationAttemptState.LAUNCHED)) {
            Thread.sleep(50);
        }
        UserGroupInformation.getCurrentUser().addToken(client.getAMRMToken(application));
        return application;
    }

    private static ContainerLaunchContext launch() {
        return ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of("true"), null, null, null);
    }

    /** Returns the number of containers that ended. */
    private int runFor(long milliseconds) throws Exception {
        long end = System.nanoTime() + milliseconds * 1_000_000;
        int ended = 0;
        while (System.nanoTime() < end) {
            while (asked.size() + running.size() < AT_ONCE) {
                ask();
            }
            AllocateResponse response = manager.allocate(0);
            response.getAllocatedContainers().forEach(this::start);
            for (ContainerStatus status : response.getCompletedContainersStatuses()) {
                ended += finish(status);
            }
            while (!launches.isEmpty() && launches.peek().isDone()) {
                launches.remove().get();
            }
            if (response.getCompletedContainersStatuses().isEmpty()) {
                Thread.sleep(IDLE_PAUSE_MILLISECONDS);
            }
        }
        return ended;
    }

    /** Each ask has an id of its own, so that no count is repeated while its grant is on the way. */
    private void ask() {
        ContainerRequest request =
                new ContainerRequest(Resource.newInstance(128, 1), null, null, Priority.newInstance(1), ++requestId);
        asked.add(request);
        manager.addContainerRequest(request);
    }

    private void start(Container container) {
        ContainerRequest request = asked.stream()
                .filter(each -> each.getAllocationRequestId() == container.getAllocationRequestId())
                .findFirst()
                .orElseThrow(() -> new IllegalStateException("nothing asked for " + container));
        asked.remove(request);
        manager.removeContainerRequest(request);
        running.add(container);
        launches.add(launchers.submit(() -> nodes.startContainer(container, launch())));
    }

    /** A manager may repeat a completion, which then counts for nothing. */
    private int finish(ContainerStatus status) {
        if (status.getExitStatus() != 0) {
            throw new IllegalStateException("a container failed: " + status);
        }
        return running.removeIf(container -> container.getId().equals(status.getContainerId())) ? 1 : 0;
    }
}
