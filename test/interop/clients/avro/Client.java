import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/**
 * Reads lines of a reader's schema, a tab and a writer's schema. For each it prints the verdict, a tab, and the reader's
 * schema as Avro writes it.
 */
public final class Client {
  private Client() {}

  public static void main(String[] args) throws IOException {
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      String[] texts = line.split("\t");
      Schema reader = new Schema.Parser().parse(texts[0]);
      Schema writer = new Schema.Parser().parse(texts[1]);
      System.out.println(SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType() + "\t" + reader);
    }
  }
}
