import com.alibaba.fastjson.JSON;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** For each line of a file, prints the time that the reference job's fastjson finds in it, or a dash. */
public final class Fastjson {
    public static void main(String[] files) throws IOException {
        for (String line : Files.readAllLines(Path.of(files[0]))) {
            System.out.println(timeOf(line));
        }
    }

    static String timeOf(String line) {
        try {
            return "" + Long.parseLong(JSON.parseObject(line).getJSONObject("app_active").getString("time"));
        } catch (RuntimeException unreadable) {
            return "-";
        }
    }
}
