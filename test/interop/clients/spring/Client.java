import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;

/** Speaks the line protocol of process_test.go. Arguments: servers, topic. */
@EnableAutoConfiguration
public final class Client {
  private final ProducerFactory<String, String> factory;

  Client(ProducerFactory<String, String> factory) {
    this.factory = factory;
  }

  public static void main(String[] args) throws IOException {
    SpringApplication.run(Client.class,
        "--topic=" + args[1],
        "--spring.kafka.bootstrap-servers=" + args[0],
        "--spring.kafka.consumer.auto-offset-reset=earliest",
        "--spring.kafka.producer.acks=all",
        "--spring.kafka.producer.retries=" + Integer.MAX_VALUE,
        "--spring.kafka.producer.properties.enable.idempotence=true",
        "--spring.main.banner-mode=off",
        "--logging.level.root=WARN").getBean(Client.class).produce(args[1]);
    System.exit(0);
  }

  @KafkaListener(topics = "${topic}", groupId = "${topic}")
  void listen(String value) {
    System.out.println("read " + value);
  }

  private void produce(String topic) throws IOException {
    var templates = new HashMap<String, KafkaTemplate<String, String>>();
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      List<String> words = List.of(line.split(" "));
      var template = templates.computeIfAbsent(words.get(0),
          codec -> new KafkaTemplate<>(factory, Map.of("compression.type", codec)));
      try {
        words.stream().skip(1).map(value -> template.send(topic, value, value)).toList().forEach(CompletableFuture::join);
        System.out.println("acked");
      } catch (CompletionException e) {
        System.out.println("failed " + e.getCause());
      }
    }
  }
}
