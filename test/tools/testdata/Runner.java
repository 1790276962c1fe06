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
    /** An Error, so that no tool takes it for a failure of its own. */
    private static final class Exited extends Error {}

    /** The first exit code that the running tool asked for. */
    private static Integer exitCode;

    public static void main(String[] ignored) throws Exception {
        PrintStream answers = System.out;
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        ByteArrayOutputStream err = new ByteArrayOutputStream();
        System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
        Exit.setExitProcedure((code, message) -> {
            if (exitCode == null) {
                exitCode = code;
            }
            throw new Exited();
        });
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Base64.Encoder base64 = Base64.getEncoder();
        for (String line; (line = lines.readLine()) != null; ) {
            int code = run(line.split("\t"));
            answers.println(code + "\t" + base64.encodeToString(out.toByteArray()) + "\t" + base64.encodeToString(err.toByteArray()));
            out.reset();
            err.reset();
        }
        Runtime.getRuntime().halt(0);
    }

    private static int run(String[] words) throws ReflectiveOperationException {
        exitCode = null;
        try {
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
        } catch (InvocationTargetException e) {
            if (!(e.getCause() instanceof Exited)) {
                e.getCause().printStackTrace();
                return 1;
            }
        }
        return exitCode == null ? 0 : exitCode;
    }
}
