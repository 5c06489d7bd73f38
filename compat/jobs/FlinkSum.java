import java.io.File;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Sums the numbers from 1 to 1000 in the task manager's output, once any files that the arguments name exist. */
public final class FlinkSum {
    private FlinkSum() {}

    public static void main(String[] arguments) throws Exception {
        for (String name : arguments) {
            while (!new File(name).exists()) {
                Thread.sleep(100);
            }
        }
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
        flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
        flink.fromSequence(1, 1000).keyBy(number -> 0, Types.INT).reduce(Long::sum).print();
        flink.execute("sum");
    }
}
