import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.Records;

/** An unmanaged master that takes and returns containers for ever, and prints each one's epoch and time. */
public final class Grants {
  private static final int PAUSE_MILLISECONDS = 20;
  private static final int EPOCH_SHIFT = 40;

  private Grants() {}

  public static void main(String[] arguments) throws Exception {
    YarnConfiguration configuration = new YarnConfiguration();
    submit(configuration);
    AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
    manager.init(configuration);
    manager.start();
    manager.registerApplicationMaster("localhost", -1, "");
    ContainerRequest request =
        new ContainerRequest(Resource.newInstance(128, 1), null, null, Priority.newInstance(1));
    manager.addContainerRequest(request);
    while (true) {
      for (Container container : manager.allocate(0).getAllocatedContainers()) {
        long epoch = container.getId().getContainerId() >> EPOCH_SHIFT;
        System.out.println(epoch + " " + System.currentTimeMillis());
        manager.releaseAssignedContainer(container.getId());
        manager.removeContainerRequest(request);
        manager.addContainerRequest(request);
      }
      Thread.sleep(PAUSE_MILLISECONDS);
    }
  }

  private static void submit(YarnConfiguration configuration) throws Exception {
    YarnClient client = YarnClient.createYarnClient();
    client.init(configuration);
    client.start();
    ApplicationSubmissionContext context = client.createApplication().getApplicationSubmissionContext();
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    ApplicationId id = client.submitApplication(context);
    while (client.getApplicationAttempts(id).stream()
        .noneMatch(attempt -> attempt.getYarnApplicationAttemptState() == YarnApplicationAttemptState.LAUNCHED)) {
      Thread.sleep(PAUSE_MILLISECONDS);
    }
    UserGroupInformation.getCurrentUser().addToken(client.getAMRMToken(id));
  }
}
