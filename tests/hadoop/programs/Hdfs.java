import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A new HDFS in one process, at the config's addresses. Prints `ready` once it can store a file. */
public final class Hdfs {
  private Hdfs() {}

  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1);
    });
    DefaultMetricsSystem.setMiniClusterMode(true);
    Configuration conf = new HdfsConfiguration();
    NameNode.format(conf);
    NameNode names = NameNode.createNameNode(args, conf);
    DataNode.createDataNode(args, conf);
    while (names.getNamesystem().getNumLiveDataNodes() == 0 || names.getNamesystem().getCapacityTotal() == 0) Thread.sleep(50);
    System.out.println("ready");
  }
}
