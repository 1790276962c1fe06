import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, which saves seconds on each.
 *
 * <p>A line of input is a class and its arguments, with tabs between them. The answer is a line of
 * the exit code, standard output and standard error, the last two in Base64, with tabs between them.
 */
public final class Runner {
    /** Unwinds a tool that asks to exit. */
    private static final class Exited extends Error {}

    private static final ByteArrayOutputStream OUT = new ByteArrayOutputStream();
    private static final ByteArrayOutputStream ERR = new ByteArrayOutputStream();

    /** Set when the running tool first exits. Some catch that, and print more. */
    private static String answer;

    public static void main(String[] ignored) throws Exception {
        PrintStream answers = System.out;
        System.setOut(new PrintStream(OUT, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(ERR, true, StandardCharsets.UTF_8));
        Exit.setExitProcedure((code, message) -> {
            finish(code);
            throw new Exited();
        });
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            run(line.split("\t"));
            answers.println(answer);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void run(String[] words) throws ReflectiveOperationException {
        answer = null;
        OUT.reset();
        ERR.reset();
        try {
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
            finish(0);
        } catch (InvocationTargetException e) {
            e.getCause().printStackTrace();
            finish(1);
        }
    }

    private static void finish(int code) {
        if (answer == null) {
            Base64.Encoder base64 = Base64.getEncoder();
            answer = code + "\t" + base64.encodeToString(OUT.toByteArray()) + "\t" + base64.encodeToString(ERR.toByteArray());
        }
    }
}
