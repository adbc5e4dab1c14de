import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Runs each line of a file in Hive's own engine, and prints the rows. The queries must need no MapReduce job. */
public final class Query {
    private Query() {}

    public static void main(String[] args) throws Exception {
        // Hive's Parquet library logs to standard output, so only the rows may keep that stream.
        PrintStream out = System.out;
        System.setOut(System.err);
        HiveConf conf = new HiveConf(SessionState.class);
        SessionState.start(conf);
        Driver driver = new Driver(conf);
        for (String query : Files.readAllLines(Paths.get(args[0]))) {
            if (driver.run(query).getResponseCode() != 0) {
                System.exit(1);
            }
            for (List<String> rows = new ArrayList<>(); driver.getResults(rows); rows.clear()) {
                rows.forEach(out::println);
            }
        }
        System.exit(0);
    }
}
