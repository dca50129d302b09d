import org.apache.hadoop.ha.proto.HAServiceProtocolProtos;
import org.apache.hadoop.yarn.proto.*;

/** Prints each method of the protocols that Heddle speaks, after its protocol's name. */
public final class Methods {
  private Methods() {}

  public static void main(String[] args) {
    for (var file : java.util.List.of(
        ApplicationClientProtocol.getDescriptor(), ApplicationMasterProtocol.getDescriptor(),
        ContainerManagementProtocol.getDescriptor(), HAServiceProtocolProtos.getDescriptor(),
        ResourceManagerAdministrationProtocol.getDescriptor(), ResourceTracker.getDescriptor())) {
      for (var method : file.getServices().get(0).getMethods()) {
        System.out.println(method.getService().getName().replaceAll("Service$", "") + " " + method.getName());
      }
    }
  }
}
