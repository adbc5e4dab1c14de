import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.PrintStream;
import java.text.SimpleDateFormat;
import java.time.Instant;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Date;
import java.util.List;
import java.util.Locale;
import java.util.TimeZone;

/**
 * Prints times as Java does in the given zones, and in several locales. A line has a zone, the pattern that a user
 * would write, the text and its epoch milliseconds, with tabs between.
 */
public final class Times {
    static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);

    /** Both halves of a year and of a day, with the hours that a 12-hour clock calls 12. */
    static final List<String> INSTANTS =
            List.of("2024-01-15T04:04:05Z", "2024-03-09T16:04:05Z", "2024-07-09T23:59:59Z", "2024-09-09T07:04:05Z");

    public static void main(String[] zones) {
        for (String zone : zones) {
            print(zone, Locale.US, "EEE MMM dd HH:mm:ss zzz yyyy");
        }
        // From release 20 on, Java's own formats have this narrow space.
        print("Asia/Shanghai", Locale.US, "MMM d, yyyy, h:mm:ss\u202fa");
        print("Europe/London", Locale.UK, "dd/MMM/yyyy:HH:mm:ss Z");
        print("Australia/Sydney", Locale.forLanguageTag("en-AU"), "EEE, d MMM yyyy h:mm:ss a");
        print("America/Toronto", Locale.CANADA, "EEE, MMM d, yyyy h:mm:ss a");
        print("Asia/Shanghai", Locale.CHINA, "yyyy/M/d ah:mm:ss");
        print("Asia/Shanghai", Locale.CHINA, "EEEE MMMM dd HH:mm:ss z yyyy");
        print("Asia/Shanghai", Locale.CHINA, "EEE dd-MMM-yyyy hh:mm:ss a");
        print("Asia/Taipei", Locale.TAIWAN, "EEE yyyy/M/d ah:mm:ss");
        print("Asia/Tokyo", Locale.JAPAN, "yyyy/MM/dd ah:mm:ss");
        print("Asia/Seoul", Locale.KOREA, "yyyy. M. d. a h:mm:ss");
    }

    static void print(String zone, Locale locale, String pattern) {
        SimpleDateFormat older = new SimpleDateFormat(pattern, locale);
        older.setTimeZone(TimeZone.getTimeZone(zone));
        DateTimeFormatter newer = DateTimeFormatter.ofPattern(pattern, locale).withZone(ZoneId.of(zone));
        for (Instant instant : INSTANTS.stream().map(Instant::parse).toList()) {
            for (String text : List.of(older.format(Date.from(instant)), newer.format(instant))) {
                OUT.println(String.join("\t", zone, pattern.replace('\u202f', ' '), text, "" + instant.toEpochMilli()));
            }
        }
    }
}
