import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes a record and reads it in a group, by each properties file. The client id names the topic. */
public final class Logins {
  private Logins() {}

  public static void main(String[] files) throws Exception {
    for (String file : files) {
      var settings = new Properties();
      try (var reader = new FileReader(file)) {
        settings.load(reader);
      }
      String topic = settings.getProperty("client.id");
      System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls",
          settings.getProperty("sasl.oauthbearer.token.endpoint.url", ""));
      try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
          var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
        producer.send(new ProducerRecord<>(topic, topic)).get();
        consumer.subscribe(List.of(topic));
        System.out.println("read " + consumer.poll(Duration.ofMinutes(1)).iterator().next().value());
      }
    }
  }
}
