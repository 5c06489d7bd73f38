import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Counts words with two reduces: {@code WordCount JAR INPUT OUTPUT RELEASE}. No map begins until RELEASE exists. */
public final class WordCount {
  private static final String RELEASE = "wordcount.release";

  public static final class WaitingMapper extends TokenCounterMapper {
    @Override
    protected void setup(Context context) throws InterruptedException {
      while (!new File(context.getConfiguration().get(RELEASE)).exists()) {
        context.progress();
        Thread.sleep(200);
      }
    }
  }

  public static void main(String[] arguments) throws Exception {
    Job job = Job.getInstance(new Configuration(), "word count");
    job.setJar(arguments[0]);
    FileInputFormat.addInputPath(job, new Path(arguments[1]));
    FileOutputFormat.setOutputPath(job, new Path(arguments[2]));
    job.getConfiguration().set(RELEASE, arguments[3]);
    job.setMapperClass(WaitingMapper.class);
    job.setReducerClass(IntSumReducer.class);
    job.setNumReduceTasks(2);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
