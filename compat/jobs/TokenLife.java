import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.security.client.RMDelegationTokenIdentifier;
import org.apache.hadoop.yarn.util.ConverterUtils;

/** Gets one of the manager's delegation tokens, renews it, cancels it, and tries to renew it again. */
public final class TokenLife {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration settings = new YarnConfiguration();
    YarnClient client = YarnClient.createYarnClient();
    client.init(settings);
    client.start();
    Text renewer = new Text(UserGroupInformation.getCurrentUser().getUserName());
    Token<RMDelegationTokenIdentifier> token =
        ConverterUtils.convertFromYarn(
            client.getRMDelegationToken(renewer), ClientRMProxy.getRMDelegationTokenService(settings));
    System.out.println("renewed " + (token.renew(settings) > token.decodeIdentifier().getIssueDate()));
    token.cancel(settings);
    try {
      token.renew(settings);
    } catch (java.io.IOException refusal) {
      System.out.println("cancelled: " + refusal.getClass().getSimpleName());
    }
  }
}
