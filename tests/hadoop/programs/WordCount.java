import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Copies a local folder to the default file system, counts its words with two reducers, and prints their files. */
public final class WordCount {
  private WordCount() {}

  /** Tasks can find this class only in the job's own jar. */
  public static final class Words extends TokenCounterMapper {
    public Words() {}
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    // There is no history server.
    conf.set("mapreduce.jobhistory.address", "");
    Job job = Job.getInstance(conf, "words");
    FileSystem files = FileSystem.get(job.getConfiguration());
    Path input = new Path("/input"), output = new Path("/output");
    files.copyFromLocalFile(new Path(args[0]), input);
    job.setJarByClass(WordCount.class);
    job.setMapperClass(Words.class);
    job.setReducerClass(IntSumReducer.class);
    job.setNumReduceTasks(2);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, input);
    FileOutputFormat.setOutputPath(job, output);
    if (!job.waitForCompletion(true)) System.exit(1);
    for (FileStatus part : files.globStatus(new Path(output, "part-*"))) {
      IOUtils.copyBytes(files.open(part.getPath()), System.out, 4096);
    }
    System.out.flush();
  }
}
