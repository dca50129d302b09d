import java.util.List;
import java.util.Set;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint;
import org.apache.hadoop.yarn.api.resource.PlacementConstraints;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** An unmanaged AM that uses placement constraints or a reservation, and prints what it gets. */
public final class Plans {
  private static final Resource SIZE = Resource.newInstance(1024, 1);
  private static final YarnConfiguration CONF = new YarnConfiguration();
  private static final YarnClient YARN = YarnClient.createYarnClient();

  private Plans() {}

  public static void main(String[] args) throws Exception {
    YARN.init(CONF);
    YARN.start();
    if (args[0].equals("apart")) {
      keepApart();
    } else {
      reserve();
    }
    System.exit(0);
  }

  private static AMRMClient<AMRMClient.ContainerRequest> register(ReservationId reservation) throws Exception {
    var context = YARN.createApplication().getApplicationSubmissionContext();
    context.setApplicationName("plans");
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, null, null, null, null));
    if (reservation != null) {
      context.setQueue("plan");
      context.setReservationID(reservation);
    }
    var app = YARN.submitApplication(context);
    while (YARN.getAMRMToken(app) == null) {
      Thread.sleep(50);
    }
    var token = YARN.getAMRMToken(app);
    UserGroupInformation.getCurrentUser().addToken(token);
    token.setService(org.apache.hadoop.yarn.client.ClientRMProxy.getAMRMTokenService(CONF));
    AMRMClient<AMRMClient.ContainerRequest> master = AMRMClient.createAMRMClient();
    master.init(CONF);
    master.start();
    master.registerApplicationMaster("", 0, "");
    return master;
  }

  private static List<SchedulingRequest> tagged(long id, int count, PlacementConstraint constraint) {
    return List.of(SchedulingRequest.newBuilder().allocationRequestId(id).priority(Priority.newInstance(1))
        .executionType(ExecutionTypeRequest.newInstance()).allocationTags(Set.of("db"))
        .placementConstraintExpression(constraint).resourceSizing(ResourceSizing.newInstance(count, SIZE)).build());
  }

  /** Keeps two containers on different nodes, until it has replaced one. */
  private static void keepApart() throws Exception {
    var master = register(null);
    var target = PlacementConstraints.PlacementTargets.allocationTag("db");
    var apart = PlacementConstraints.targetNotIn(PlacementConstraints.NODE, target);
    master.addSchedulingRequests(tagged(1, 2, apart.build()));
    for (int granted = 0; granted < 3; Thread.sleep(50)) {
      var news = master.allocate(0);
      for (var container : news.getAllocatedContainers()) {
        System.out.println(container.getNodeId() + " " + container.getAllocationTags());
        granted++;
      }
      if (!news.getCompletedContainersStatuses().isEmpty()) {
        master.addSchedulingRequests(tagged(2, 1, apart.build()));
      }
    }

    var beside = PlacementConstraints.targetIn(PlacementConstraints.NODE, target);
    master.addSchedulingRequests(tagged(3, 1, PlacementConstraints.and(apart, beside).build()));
    try {
      for (var rejected : master.allocate(0).getRejectedSchedulingRequests()) {
        System.out.println("rejected " + rejected.getRequest().getAllocationRequestId());
      }
    } catch (YarnException refusal) {
      System.out.println(refusal.getMessage().lines().findFirst().orElseThrow());
    }
  }

  private static ReservationDefinition definition(long arrival, int count) {
    var stages = List.of(ReservationRequest.newInstance(SIZE, count, count, 60_000));
    var requests = ReservationRequests.newInstance(stages, ReservationRequestInterpreter.R_ALL);
    return ReservationDefinition.newInstance(arrival, arrival + 60_000, requests, "nightly");
  }

  private static void list() throws Exception {
    var found = YARN.listReservations(ReservationListRequest.newInstance("plan", "", -1, -1, true));
    System.out.println(found.getReservationAllocationState().stream().map(it ->
        it.getReservationDefinition().getReservationName() + " "
            + it.getResourceAllocationRequests().get(0).getCapability().getMemorySize()).toList());
  }

  private static void reserve() throws Exception {
    var id = YARN.createReservation().getReservationId();
    long tomorrow = System.currentTimeMillis() + 86_400_000;
    try {
      YARN.submitReservation(ReservationSubmissionRequest.newInstance(definition(tomorrow, 4), "plan", id));
    } catch (YarnException refusal) {
      System.out.println(refusal.getMessage().lines().findFirst().orElseThrow());
    }
    YARN.submitReservation(ReservationSubmissionRequest.newInstance(definition(tomorrow, 1), "plan", id));
    list();

    var master = register(id);
    for (int i = 0; i < 3; i++) {
      master.addContainerRequest(new AMRMClient.ContainerRequest(SIZE, null, null, Priority.newInstance(1)));
    }
    master.allocate(0);
    long arrival = System.currentTimeMillis() + 3000;
    YARN.updateReservation(ReservationUpdateRequest.newInstance(definition(arrival, 3), id));
    list();
    for (int granted = 0; granted < 3; Thread.sleep(50)) {
      granted += master.allocate(0).getAllocatedContainers().size();
    }
    System.out.println(System.currentTimeMillis() - arrival);
    YARN.deleteReservation(ReservationDeleteRequest.newInstance(id));
    list();
  }
}
