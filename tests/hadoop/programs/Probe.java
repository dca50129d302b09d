import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.hadoop.security.token.SecretManager.InvalidToken;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/**
 * An AM on Hadoop's own client libraries. It starts three containers, grows the first, and stops them all once the file
 * `stop` appears in the folder that is its argument. It writes what it saw to the file `seen` there.
 */
public final class Probe {
  private static final int CONTAINERS = 3;
  private static final String TASK = "echo hello from $CONTAINER_ID > <LOG_DIR>/stdout; exec sleep 600";

  private final AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
  private final NMClient nodes = NMClient.createNMClient();
  private final List<Container> started = new ArrayList<>();
  private final List<Integer> exits = new ArrayList<>();
  private final List<String> seen = new ArrayList<>();
  private final Path folder;
  private boolean grown;

  private Probe(Path folder) {
    this.folder = folder;
  }

  public static void main(String[] args) throws Exception {
    try {
      new Probe(Path.of(args[0])).run();
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private void run() throws Exception {
    for (var client : List.of(manager, nodes)) {
      client.init(new YarnConfiguration());
      client.start();
    }
    note("queue " + manager.registerApplicationMaster("localhost", 0, servePage()).getQueue());
    ContainerRequest ask = new ContainerRequest(Resource.newInstance(512, 1), null, null, Priority.newInstance(1));
    for (int i = 0; i < CONTAINERS; i++) manager.addContainerRequest(ask);
    until(() -> started.size() == CONTAINERS, ask);

    Container first = started.get(0);
    try {
      NMClient other = NMClient.createNMClient();
      other.init(new YarnConfiguration());
      other.startContainer(first, launch());
    } catch (YarnException | InvalidToken refusal) {
      note("a second start is refused");
    }
    note("the first is " + nodes.getContainerStatus(first.getId(), first.getNodeId()).getState());
    note("started");

    until(() -> Files.exists(folder.resolve("grow")), ask);
    manager.requestContainerUpdate(first, UpdateContainerRequest.newInstance(
        first.getVersion(), first.getId(), ContainerUpdateType.INCREASE_RESOURCE, Resource.newInstance(768, 1), null));
    until(() -> grown, ask);

    until(() -> Files.exists(folder.resolve("stop")), ask);
    for (Container container : started) nodes.stopContainer(container.getId(), container.getNodeId());
    until(() -> exits.size() >= CONTAINERS, ask);
    Collections.sort(exits);
    note("exits " + exits);
    manager.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "probed", "http://localhost:19888/history");
  }

  private void until(Callable<Boolean> done, ContainerRequest ask) throws Exception {
    for (; !done.call(); Thread.sleep(100)) {
      AllocateResponse news = manager.allocate(0.5f);
      for (Container container : news.getAllocatedContainers()) {
        manager.removeContainerRequest(ask);
        nodes.startContainer(container, launch());
        started.add(container);
      }
      for (UpdatedContainer update : news.getUpdatedContainers()) {
        nodes.updateContainerResource(update.getContainer());
        note("grown to " + update.getContainer().getResource().getMemorySize());
        grown = true;
      }
      for (UpdateContainerError error : news.getUpdateErrors()) note("not grown: " + error.getReason());
      for (ContainerStatus status : news.getCompletedContainersStatuses()) exits.add(status.getExitStatus());
    }
  }

  private static ContainerLaunchContext launch() {
    return ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of(TASK), Map.of(), null, Map.of());
  }

  /** Gives the URL of a page that says what was asked of it, and for whom. */
  private static String servePage() throws Exception {
    HttpServer server = HttpServer.create(new InetSocketAddress("localhost", 0), 0);
    server.createContext("/", exchange -> {
      exchange.sendResponseHeaders(200, 0);
      exchange.getResponseBody().write((exchange.getRequestURI() + " " + exchange.getRequestHeaders().get("Cookie")).getBytes());
      exchange.close();
    });
    server.start();
    return "localhost:" + server.getAddress().getPort();
  }

  private void note(String line) throws Exception {
    seen.add(line);
    Files.move(Files.write(folder.resolve("seen.new"), seen), folder.resolve("seen"), java.nio.file.StandardCopyOption.ATOMIC_MOVE);
  }
}
