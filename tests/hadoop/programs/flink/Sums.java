import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Sums the even and the odd numbers up to 1,000, and writes the two sums to the file that is its argument. */
public final class Sums {
  private Sums() {}

  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
    // A limit above the number of sums makes it read until the job has finished.
    List<Long> sums = flink.fromSequence(1, 1000).keyBy(n -> n % 2).reduce((a, b) -> a + b).executeAndCollect(3);
    Files.writeString(Path.of(args[0]), sums.stream().sorted().toList().toString());
  }
}
